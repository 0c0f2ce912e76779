//! Failures as n8n reports them. Its errors hold request headers and bodies, so only named members are read.

use std::collections::BTreeMap;

use crate::domain::{
    alert::web_url,
    class::{self, Class},
    error::{Cause, Context, Credential, Failure},
    json::{Json, word},
    name::{MAX_NAME, Name},
    secret::Masker,
    text,
    time::{Time, Zone},
};

/// What stands beside an error, and wins over what is in it.
#[derive(Default)]
pub struct Given {
    pub node: Option<String>,
    pub message: Option<String>,
    pub http_status: Option<String>,
}

/// Reads an `error`, which is text or one of n8n's error objects.
pub fn cause(error: Option<Json>, given: Given, masker: &Masker) -> Cause {
    let names = [
        "message",
        "description",
        "name",
        "node",
        "httpCode",
        "status",
        "statusCode",
        "code",
        "cause",
        "response",
        "context",
    ];
    let [message, description, name, node, http_code, status, status_code, code, inner, response, context] =
        error.map(|error| error.members(names)).unwrap_or_default();
    let inside = |holder: Option<Json>, name: &str| word(holder?.get(name));
    let codes = [given.http_status, word(http_code), word(status), word(status_code), word(code)].into_iter();
    let nested = [inside(inner, "status"), inside(response, "status"), inside(context, "httpCode")];
    let codes: Vec<_> = codes.chain(nested).flatten().collect();
    let code = codes.iter().find(|code| code.parse::<u16>().is_ok()).or(codes.first());
    // Forwarding a trigger's failure or a crash as `$json` drops its message.
    let by_name = || match word(name)?.as_str() {
        "WorkflowCrashedError" => Some("n8n stopped while the workflow was running".into()),
        other => Some(format!("{other}, with no message")),
    };
    let message = given.message.or(word(error)).or(word(message)).or(word(description)).or_else(by_name);
    let node = given.node.or_else(|| inside(node, "name")).unwrap_or_default();
    let detail = word(description).unwrap_or_default();
    let code = code.map_or("", String::as_str);
    let mut cause = Cause::new(&node, &message.unwrap_or_default(), &detail, code, masker);
    // For a 429 n8n writes a description of its own, and only the service's reply says that the account is empty.
    let reply = [error.and_then(|error| error.get("messages")), context.and_then(|context| context.get("data"))];
    let mut said = reply.into_iter().flatten().map(Json::raw).chain(codes.iter().map(String::as_str));
    if cause.class == Class::Transient && said.any(class::is_out_of_quota) {
        cause.class = Class::Permanent;
    }
    cause
}

/// The credential in a node's `credentials`, which has one for each type that the node has been given.
pub(super) fn credential(credentials: Option<Json>, parameters: &str, masker: &Masker) -> Option<Credential> {
    let by_type: BTreeMap<String, Json> = serde_json::from_str(credentials?.raw()).ok()?;
    // One that was chosen earlier can linger. The parameters then name the type that is in use.
    let (_, used) = by_type.iter().max_by_key(|(of_type, _)| parameters.contains(&format!("\"{of_type}\"")))?;
    let [id, name] = used.members(["id", "name"]).map(word);
    let name = masker.head(&name?, 200);
    Some(Credential { id: id.map_or_else(|| name.clone(), |id| text::cut(&id, 100)), name })
}

/// The credential of the node that an error names.
pub(super) fn credential_in(error: Option<Json>, masker: &Masker) -> Option<Credential> {
    let [credentials, parameters] = error?.get("node")?.members(["credentials", "parameters"]);
    credential(credentials, parameters.map_or("", Json::raw), masker)
}

/// What tells one execution, or one failed poll, from every other.
pub fn execution_key(workflow_id: &str, execution_id: &str) -> String {
    text::cut(&format!("{workflow_id}/{execution_id}"), 300)
}

/// The Error Trigger is not told a failed poll's execution id, so it is known by its error's time.
pub(super) fn failed_poll_id(error: Json) -> Option<String> {
    Some(format!("at {}", word(error.get("timestamp"))?))
}

/// The key of the sub-workflow's execution whose error this is.
pub(super) fn passed_on(error: Json) -> Option<String> {
    let [workflow, execution] = error.members(["workflowId", "executionId"]).map(word);
    Some(execution_key(&workflow?, &execution?))
}

/// Reads what the Error Trigger emits, in either of its shapes, or `{"workflow", "node", "message", "url"}`.
pub fn read(body: Json, masker: &Masker, now: Time) -> Result<Failure, String> {
    let [workflow, execution, trigger, message, node, url, error, http_status] =
        body.members(["workflow", "execution", "trigger", "message", "node", "url", "error", "http_status"]);
    let [workflow_id, workflow_name] =
        workflow.map(|workflow| workflow.members(["id", "name"]).map(word)).unwrap_or_default();
    let name = word(workflow).or(workflow_name).or(workflow_id.clone()).ok_or("workflow is missing")?;
    let name: Name = name.parse().map_err(|why| format!("workflow: {why}"))?;
    let name = masker.mask_own_in_name(name.as_str(), MAX_NAME).and_then(|masked| masked.parse().ok()).unwrap_or(name);

    let run = execution.or(trigger).map(|run| run.members(["id", "url", "error", "lastNodeExecuted", "retryOf"]));
    let [execution_id, run_url, run_error, last_node, retry_of] = run.unwrap_or_default();
    let error = run_error.or(error);
    let given = Given { node: word(node).or(word(last_node)), message: word(message), http_status: word(http_status) };
    let mut cause = cause(error, given, masker);
    if cause.message.is_empty() {
        run.ok_or("message is missing")?;
        cause.message = "The execution failed, with no message".into();
    }

    let timestamp = word(error.and_then(|error| error.get("timestamp")));
    let own_id = word(execution_id).or_else(|| failed_poll_id(error.filter(|_| trigger.is_some())?));
    let url = word(url).or(word(run_url)).and_then(|url| web_url(&masker.mask(&url)));
    Ok(Failure {
        execution: own_id.map(|id| execution_key(workflow_id.as_deref().unwrap_or(name.slug()), &id)),
        passes_on: error.and_then(passed_on),
        called_by: None,
        context: Context { credential: credential_in(error, masker), ..Context::default() },
        workflow: name,
        workflow_id,
        cause,
        is_retry: retry_of.is_some(),
        url: url.map(String::from),
        at: timestamp.and_then(|at| Time::read(&at, &Zone::UTC)).map_or(now, |at| at.min(now)),
    })
}
