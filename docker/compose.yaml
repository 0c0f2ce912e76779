# flowwatch beside n8n. docs/containers.md has the steps.
name: flowwatch

services:
  n8n:
    image: n8nio/n8n:2.40.7
    restart: unless-stopped
    ports: ["127.0.0.1:5678:5678"]
    volumes: ["n8n:/home/node/.n8n"]

  flowwatch:
    build: { context: .., dockerfile: docker/Dockerfile }
    restart: unless-stopped
    stop_grace_period: 20s
    ports: ["127.0.0.1:8470:8470"]
    environment:
      N8N_API_KEY: ${N8N_API_KEY:-}
      SLACK_WEBHOOK_URL: ${SLACK_WEBHOOK_URL:-}
    volumes:
      - ./flowwatch.toml:/etc/flowwatch/flowwatch.toml:ro
      - flowwatch:/var/lib/flowwatch

volumes:
  n8n:
  flowwatch:
