//! Checks on databases and files that belong to others.

use std::{fs, path::Path, process::Stdio};

use sqlx::{Connection, SqliteConnection, raw_sql};
use tempfile::TempDir;
use tokio::{net::TcpStream, process::Command};

use super::{check, free_port, set_mode, unprivileged, write_check};
use crate::support::{
    database::{self, Backend},
    eventually,
    world::World,
};

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[tokio::test]
async fn a_sqlite_file_in_wal_mode_is_read_whole_and_gets_no_files_beside_it() {
    let folder = TempDir::new().unwrap();
    let data = folder.path().join("the #1 data");
    fs::create_dir(&data).unwrap();
    std::os::unix::fs::symlink(data.join("job.db"), folder.path().join("link.db")).unwrap();
    write_check(folder.path(), "", "sql = { url = 'sqlite://link.db', query = 'select count(*) from rows' }");
    let url = format!("sqlite://{}/the%20%231%20data/job.db?mode=rwc", folder.path().display());
    let mut job = SqliteConnection::connect(&url).await.unwrap();
    raw_sql("PRAGMA journal_mode = WAL; CREATE TABLE rows (n); INSERT INTO rows VALUES (1), (2)")
        .execute(&mut job)
        .await
        .unwrap();

    // Both rows are still only in the log. A crash would leave these same files.
    let crashed = folder.path().join("crashed");
    fs::create_dir(&crashed).unwrap();
    assert!(Command::new("cp").arg("-r").arg(data.join(".")).arg(&crashed).status().await.unwrap().success());
    assert_has!(check(folder.path()).await, "value    2");
    job.close().await.unwrap();
    for mode in [0o555, 0o777] {
        set_mode(&data, mode);
        assert_has!(check(folder.path()).await, "value    2");
        assert_eq!(names_in(&data), ["job.db"]);
    }

    set_mode(&crashed, 0o777);
    write_check(folder.path(), "", "sql = { url = 'sqlite://crashed/job.db', query = 'select count(*) from rows' }");
    assert_has!(check(folder.path()).await, "value    2");
    fs::remove_file(crashed.join("job.db-shm")).unwrap();
    assert_has!(check(folder.path()).await, "unreachable", "no -shm file");
    assert_eq!(names_in(&crashed), ["job.db", "job.db-wal"]);
}

#[tokio::test]
async fn many_checks_read_one_file_in_wal_mode_at_once() {
    let folder = TempDir::new().unwrap();
    let url = Backend::Sqlite.create(folder.path()).await;
    database::execute(&url, "PRAGMA journal_mode = WAL; CREATE TABLE rows (n); INSERT INTO rows VALUES (1)").await;
    // In this process, the session that made the file counts as a reader until it has closed.
    eventually("the file to be closed", async || (names_in(folder.path()).len() == 1).then_some(())).await;
    let check = |n| {
        format!(
            "[[check]]\nname = 'c{n}'\nevery = '1h'\nmin = 1\nsql = {{ url = '{url}', query = 'select count(*) from rows' }}\n"
        )
    };
    let world = World::start(Backend::Sqlite, &(0..20).map(check).collect::<String>()).await;
    world.settle().await;
    assert_eq!(world.list("checks?status=ok").await.len(), 20);
    assert_eq!(names_in(folder.path()).len(), 1);
}

#[tokio::test]
async fn a_check_on_the_agents_own_database_leaves_it_working() {
    let own = "[[check]]\nname = 'Own'\nevery = '1m'\nsql = { url = '${DATABASE}', query = 'select count(*) from flowwatch_format' }\nmin = 1";
    let world = World::start(Backend::Sqlite, own).await;
    world.pass("2m").await;
    world.ping("job?every=1h").await;
    assert_eq!([world.status("checks/own").await, world.status("monitors/job").await], ["ok", "ok"]);
}

#[tokio::test]
async fn a_time_with_no_zone_is_in_the_checks_zone_or_else_the_configured_one() {
    let check = |name: &str, time: &str, keys: &str| {
        format!(
            "[[check]]\nname = '{name}'\nevery = '1h'\nmax_age = '2h'\n{keys}\nsql.url = '${{DATABASE}}'\nsql.query = \"select '{time}'\"\n"
        )
    };
    // It is 09:00 in UTC, and 18:00 in Tokyo.
    let checks = check("fresh", "2027-01-04 17:59:00", "")
        + &check("old", "2027-01-04 08:00:00", "")
        + &check("own", "2027-01-04 08:00:00", "timezone = 'UTC'");
    let world = World::start(Backend::Sqlite, &format!("timezone = 'Asia/Tokyo'\n{checks}")).await;
    world.settle().await;
    for (name, status) in [("fresh", "ok"), ("old", "stale"), ("own", "ok")] {
        assert_eq!(world.status(&format!("checks/{name}")).await, status, "{name}");
    }
}

#[tokio::test]
async fn a_folder_that_may_not_be_entered_is_named_and_not_taken_for_empty() {
    let folder = TempDir::new().unwrap();
    let closed = folder.path().join("closed");
    fs::create_dir_all(closed.join("inner")).unwrap();
    fs::write(closed.join("inner/a.gz"), "").unwrap();
    set_mode(&closed, 0);
    for glob in ["closed/a.gz", "closed/inner/a.gz", "closed/inner/*.gz", "closed/*/a.gz", "c*/inner/a.gz"] {
        write_check(folder.path(), "", &format!("file.glob = '{glob}'\nmax_age = '1h'"));
        assert_has!(check(folder.path()).await, "unreachable", "closed", "Permission denied");
    }
    write_check(folder.path(), "", "file.glob = 'missing/*.gz'\nmax_age = '1h'");
    assert_has!(check(folder.path()).await, "nothing there");
    set_mode(&closed, 0o700);
}

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn two_pipes_mean_or_in_mysql() {
    let folder = TempDir::new().unwrap();
    let url = Backend::MySql.create(folder.path()).await;
    database::execute(&url, "CREATE TABLE t (a INT, b INT); INSERT INTO t VALUES (1, 0), (0, 1), (0, 0)").await;
    let query = "select count(*) from t where a = 1 || b = 1";
    write_check(folder.path(), "", &format!("sql = {{ url = '{url}', query = '{query}' }}"));
    assert_has!(check(folder.path()).await, "value    2");
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_stock_pgbouncer_serves_checks_in_either_mode_and_the_agent_in_session_mode() {
    let folder = TempDir::new().unwrap();
    set_mode(folder.path(), 0o755);
    let direct = url::Url::parse(&Backend::Postgres.create(folder.path()).await).unwrap();
    let server = format!("host=127.0.0.1 port={} user=postgres dbname={}", direct.port().unwrap(), &direct.path()[1..]);
    let port = free_port();
    let settings = format!(
        "[databases]\nsession = {server}\ntransaction = {server} pool_mode=transaction pool_size=1\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nauth_type = any\nunix_socket_dir =\n"
    );
    fs::write(folder.path().join("pgbouncer.ini"), settings).unwrap();
    let mut pooler = Command::new("/usr/sbin/pgbouncer");
    pooler.arg("pgbouncer.ini").current_dir(folder.path()).stderr(Stdio::null()).kill_on_drop(true);
    let _pooler = unprivileged(&mut pooler).spawn().unwrap();
    eventually("PgBouncer", async || TcpStream::connect(("127.0.0.1", port)).await.ok()).await;

    let pooled = |mode: &str| format!("postgres://postgres@127.0.0.1:{port}/{mode}");
    for mode in ["session", "session", "transaction", "transaction"] {
        write_check(
            folder.path(),
            "",
            &format!("sql = {{ url = '{}', query = 'select 0.1::float8 + 0.2' }}", pooled(mode)),
        );
        assert_has!(check(folder.path()).await, "value    0.30000000000000004");
    }
    let world = World::start(Backend::Sqlite, &format!("[database]\nurl = '{}'", pooled("session"))).await;
    world.ping("job?every=1h").await;
    assert_eq!(world.status("monitors/job").await, "ok");
}
