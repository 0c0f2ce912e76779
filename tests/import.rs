//! Moving dead letters in and out.

use serde_json::{Value, json};

use crate::support::{database::Backend::Sqlite, process::Ran, world::World};

const HEADING: &str = "Item ID,Payload,Workflow,Node,Error,Retry Count,First Failed,Last Attempted,Status";

async fn import(world: &World, text: &str, options: &[&str]) -> Ran {
    Ran::with_input(&mut world.command(&[&["dlq", "import", "-"], options].concat()), text).await
}

/// Every letter with its payloads, less its id.
async fn everything(world: &World) -> Vec<Value> {
    let mut letters = world.list("dead-letters/export").await;
    letters.iter_mut().for_each(|letter| letter["id"] = Value::Null);
    letters.sort_by_key(Value::to_string);
    letters
}

on_both! {
    async fn notions_csv_keeps_its_statuses_and_dates_and_adds_nothing_twice(backend) {
        let mut world = World::start(backend, "").await;
        let rows = [
            r#"B,"{""quantity"": -1}",Orders,Ship,"422 - quantity, again",3,"December 30, 2026 3:04 PM (GMT+1)","January 2, 2027",Pending"#,
            "C,[1],Orders,,,,2026-12-01 08:00,,Resolved",
            ",,Orders,,only an error,,,,",
        ];
        let csv = format!("\u{feff}{HEADING}\r\n{}\r\n", rows.join("\r\n"));
        assert_eq!(import(&world, &csv, &[]).await.ok(), "Added 3 letters; 0 already there.\n");
        let before = everything(&world).await;
        assert_eq!(import(&world, &csv, &[]).await.ok(), "Added 0 letters; 3 already there.\n");
        assert_eq!(everything(&world).await, before);
        let letter = world.get("dead-letters/1").await;
        let kept = ["payload", "class", "retry_count", "first_failed_at", "last_attempted_at", "status"].map(|name| &letter[name]);
        assert_eq!(json!(kept), json!([{"quantity": -1}, "permanent", 3, "2026-12-30T14:04:00Z", "2027-01-02T00:00:00Z", "waiting"]));
        assert_eq!(world.status("dead-letters/2").await, "resolved");
        world.told(&[]).await;
    }
}

#[tokio::test]
async fn an_export_imports_whole_and_no_cell_can_run_as_a_formula() {
    let world = World::start(Sqlite, "").await;
    world.file(r#"{"workflow": "=orders", "item_id": "-7", "payload": -1.10, "error": "@SUM(A1), \"x\"\nmore", "node": "'+n", "path": "/a", "urgent": true}"#).await;
    world.file("{\"workflow\": \"orders\", \"payload\": {\n\"a\": \"é\"}, \"http_status\": 503}").await;
    world.file(json!({"workflow": "orders"})).await;
    world
        .patch(
            "dead-letters/1",
            json!({"status": "abandoned", "owner": "+support", "notes": "=1+1", "replay_payload": "text"}),
        )
        .await;
    for format in ["jsonl", "csv"] {
        let exported = world.cli(&["dlq", "export", "--format", format]).await.ok();
        let elsewhere = World::start(Sqlite, "").await;
        import(&elsewhere, &exported, &[]).await.ok();
        assert_eq!(everything(&elsewhere).await, everything(&world).await, "{exported}");
        assert_has!(exported, "-1.10");
        for cell in csv::Reader::from_reader(exported.as_bytes())
            .records()
            .filter(|_| format == "csv")
            .flat_map(|row| Vec::from_iter(row.unwrap().iter().map(String::from)))
        {
            assert!(!cell.starts_with(['=', '+', '-', '@']), "{cell}");
        }
    }
}

#[tokio::test]
async fn a_bad_row_is_named_and_nothing_is_imported() {
    let world = World::start(Sqlite, "").await;
    let cases = [
        ("B,{oops,orders,,,,,,", "row 3: payload \"{oops\" is not JSON"),
        ("B,,orders,,\"cut,,,,\nC,,orders,,,,,,", "row 3: a quote is not closed"),
        ("B,,orders,,\"cut,,,,\nC,,orders,,\"why\",,,,", "row 3: a quote is not closed"),
        ("B,,,,,,,,", "row 3: workflow is missing"),
        ("B,,orders,,,many,,,", "row 3: retry_count \"many\" is not a whole number"),
        ("B,,orders,,,,01/02/2027,,", "row 3: first_failed_at \"01/02/2027\" could be either of two days"),
        ("B,,orders,,,,46023.5,,", "row 3: first_failed_at \"46023.5\" is not a date"),
        ("B,,orders,,,,,,Maybe", "row 3: status \"Maybe\" is not one of"),
    ];
    for (row, why) in cases {
        assert_has!(import(&world, &format!("{HEADING}\nA,{{}},orders,,,,,,\n{row}\n"), &[]).await.failed(), why);
    }
    assert_has!(
        import(&world, "{\"workflow\": \"orders\"}\n\n{\"workflow\": 1\n", &[]).await.failed(),
        "line 3: not a JSON object"
    );
    assert!(world.list("dead-letters").await.is_empty());

    let sheet = "Failed orders\n\nItem ID;First Failed\nB;01/02/2027 09:30\n;\n";
    import(&world, sheet, &["--workflow", "orders", "--day-first", "--timezone", "Europe/Berlin"]).await.ok();
    assert_eq!(world.get("dead-letters/1").await["first_failed_at"], "2027-02-01T08:30:00Z");
}

#[tokio::test]
async fn a_sheet_with_a_row_for_each_failure_loses_no_open_one_and_doubles_no_replay() {
    let world = World::start(Sqlite, "").await;
    let rows = "42,1,w,,,,2026-11-01,,Resolved\n42,1,w,,,,2026-12-01,,Pending\n42,1,w,,,,2026-12-02,,Pending\n\
        43,,w,,timeout,,,,Resolved\n43,,w,,bad address,,,,Pending\n44,1,w,,,,,,Resolved\n44,1,w,,,,,,Pending";
    assert_eq!(import(&world, &format!("{HEADING}\n{rows}"), &[]).await.ok(), "Added 6 letters; 1 already there.\n");
    assert_eq!(world.list("dead-letters?status=waiting").await.len(), 3);
    world.patch("dead-letters/6", json!({"status": "resolved"})).await;
    assert_has!(import(&world, &format!("{HEADING}\n{rows}"), &[]).await.ok(), "Added 0 letters");
}

#[tokio::test]
async fn other_headings_and_like_rows_lose_nothing() {
    let world = World::start(Sqlite, "").await;
    let ran =
        import(&world, "ID,Original Data,Workflow,Error Message,Colour\nA,1,w,no,red\n,,w,no,\n,,w,no,\n", &[]).await;
    assert_has!(ran.err, "not imported: Colour");
    assert_has!(ran.ok(), "Added 3 letters");
    import(&world, r#"{"id": "B", "workflow": "w", "payload": 1, "retry_count": 2.0}"#, &[]).await.ok();
    let letters = world.list("dead-letters/export").await;
    assert_eq!(json!([letters[0]["item_id"], letters[0]["payload"], letters[3]["item_id"]]), json!(["A", 1, "B"]));
    assert_has!(import(&world, "Order,Workflow,Error\nA,w,no", &[]).await.failed(), "Item ID or Payload");
}

#[tokio::test]
async fn letters_are_replayed_in_the_order_that_they_failed_after_a_move() {
    let world = World::start(Sqlite, "").await;
    let version = |n| json!({"workflow": "w", "item_id": "A", "payload": n});
    world.report("dead-letters", json!([1, 2, 3, 4].map(version))).await.ok();
    world.patch("dead-letters/1", json!({"status": "resolved", "replay_payload": 2})).await;
    world.file(json!({"workflow": "w", "item_id": "A", "payload": 0, "first_failed_at": "2027-01-01"})).await;
    let elsewhere = World::start(Sqlite, "[[replay]]\nworkflow = 'w'\nurl = '${TARGET}'").await;
    import(&elsewhere, &world.cli(&["dlq", "export"]).await.ok(), &[]).await.ok();
    elsewhere.cli(&["dlq", "replay", "--all", "--yes", "--rate", "1000"]).await.ok();
    assert_eq!(elsewhere.setup.target.accepted(), [0, 2, 3, 4]);
}

on_both! {
    async fn an_export_adds_nothing_where_it_came_from_or_has_been_imported(backend) {
        let world = World::start(backend, "").await;
        let elsewhere = World::start(backend, "").await;
        let bare = json!({"workflow": "w", "error": "no"});
        world.report("dead-letters", json!([bare, bare, bare, {"workflow": "w", "payload": 1, "error": "no"}])).await.ok();
        world.try_ping("w?every=1h&rid=1", json!({"errors": ["one", "two"]}).to_string()).await.ok();
        world.file(json!({"letter": 3, "payload": "added later"})).await;
        for (round, format) in ["jsonl", "csv", "jsonl"].into_iter().enumerate() {
            world.patch(&format!("dead-letters/{}", round + 1), json!({"status": "resolved", "notes": format})).await;
            let exported = world.cli(&["dlq", "export", "--format", format]).await.ok();
            for place in [&world, &elsewhere] {
                import(place, &exported, &[]).await.ok();
                assert_eq!(place.list("dead-letters").await.len(), 6, "{exported}");
            }
        }
    }
}

#[tokio::test]
async fn a_status_that_is_written_as_a_decimal_is_kept() {
    let world = World::start(Sqlite, "").await;
    import(&world, r#"{"workflow": "w", "payload": 1, "http_status": 503.0}"#, &[]).await.ok();
    world.file(r#"{"workflow": "w", "payload": 2, "error": {"message": "no", "status": "503.00"}}"#).await;
    assert_eq!(world.list("dead-letters?http_status=503&class=transient").await.len(), 2);
}
