//! `Json` and `Fields`.

use crate::support::{self, fails, next_message};
use redlatch::{ErrorKind, Fields, Json};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Id(u128);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Plan {
    Free,
    Paid { seats: u8 },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Contact {
    Phone { number: u32 },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct User {
    id: Id,
    name: String,
    level: u8,
    admin: bool,
    ratio: f32,
    email: Option<String>,
    plans: (Plan, Plan),
    plan: Plan,
    next_plan: Option<Plan>,
    contact: Contact,
    tags: Vec<String>,
}

fn ada() -> User {
    User {
        id: Id(u128::MAX),
        name: "[\"Ada\"]".into(),
        level: 255,
        admin: true,
        ratio: 0.1,
        email: None,
        plans: (Plan::Free, Plan::Free),
        plan: Plan::Free,
        next_plan: Some(Plan::Paid { seats: 3 }),
        contact: Contact::Phone { number: 7 },
        tags: vec!["a\r\n".into()],
    }
}

#[tokio::test]
async fn json_is_one_argument_and_one_reply_anywhere() {
    let (db, scope) = support::client().await;
    let [key, list, none, channel] = &scope.keys(["key", "list", "none", "channel"]);
    db.pipeline((db.set(key, Json(&ada())), db.rpush(list, [Json(vec![1]), Json(vec![])])))
        .await
        .unwrap();
    assert_eq!(db.mget([key, none]).await.unwrap(), [Some(Json(ada())), None]);
    assert_eq!(db.lrange::<String>(list, 0, -1).await.unwrap(), ["[1]", "[]"]);

    let mut listening = db.subscribe(channel).await.unwrap();
    db.publish(channel, Json(Plan::Free)).await.unwrap();
    assert_eq!(next_message(&mut listening).await.parse::<Json<Plan>>().unwrap().0, Plan::Free);
}

#[tokio::test]
async fn a_struct_is_a_hash_that_other_commands_can_use() {
    let (db, scope) = support::client().await;
    let [key, stream, none] = &scope.keys(["key", "stream", "none"]);
    assert_eq!(db.hset(key, Fields(&ada())).await.unwrap(), 10);
    let stored =
        db.hmget::<String>(key, ["admin", "ratio", "plan", "next_plan", "email"]).await.unwrap();
    let expected = [Some("1"), Some("0.1"), Some("free"), Some(r#"{"paid":{"seats":3}}"#), None];
    assert_eq!(Vec::from_iter(stored.iter().map(Option::as_deref)), expected);

    db.pipeline((db.hincrby(key, "level", -5), db.hset(key, (b"\xff", b"\xff")))).await.unwrap();
    assert_eq!(
        db.hgetall::<Option<_>>(key).await.unwrap(),
        Some(Fields(User { level: 250, ..ada() }))
    );
    assert_eq!(db.hgetall::<Option<Fields<User>>>(none).await.unwrap(), None);

    let endless = User { ratio: f32::NEG_INFINITY, email: Some(String::new()), ..ada() };
    db.xadd(stream, Fields(&endless)).await.unwrap();
    assert_eq!(db.xrange::<Fields<User>>(stream, ..).await.unwrap()[0].fields.0, endless);
}

#[tokio::test]
async fn a_map_and_flattened_text_are_fields_too() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Labelled {
        count: u32,
        #[serde(flatten)]
        labels: BTreeMap<String, String>,
    }
    let (db, scope) = support::client().await;
    let [map, flat] = &scope.keys(["map", "flat"]);
    db.hset(map, Fields(BTreeMap::from([(1, Some([2, 3])), (4, None)]))).await.unwrap();
    assert_eq!(
        db.hgetall::<Fields<BTreeMap<u8, [u8; 2]>>>(map).await.unwrap().0,
        [(1, [2, 3])].into()
    );

    let labelled = Labelled { count: 1, labels: [("zone".into(), "7".into())].into() };
    db.hset(flat, Fields(&labelled)).await.unwrap();
    assert_eq!(db.hgetall::<Fields<Labelled>>(flat).await.unwrap().0, labelled);
}

#[tokio::test]
async fn what_cannot_be_written_is_refused_and_nothing_is_sent() {
    let (db, scope) = support::client().await;
    let key = &scope.key("key");
    let pair_keys = BTreeMap::from([((1, 2), 3)]);
    let refusals = [
        (db.hset(key, Fields([1, 2])).ignore(), "must be a struct"),
        (db.hset(key, Fields(&pair_keys)).ignore(), "text or numbers as keys"),
        (db.hset(key, Fields(User { ratio: f32::NAN, ..ada() })).ignore(), "NaN"),
        (db.set(key, Json(&pair_keys)).ignore(), "as JSON: key must be a string"),
    ];
    for (call, reason) in refusals {
        let error = fails(call.await, ErrorKind::Usage).to_string();
        assert!(error.contains(reason), "{error}");
    }
    assert!(!db.exists(key).await.unwrap());
}

#[tokio::test]
async fn a_failed_conversion_names_the_command_the_type_and_the_field_but_no_value() {
    let (db, scope) = support::client().await;
    let key = &scope.key("key");
    let check = |outcome, command: &str, reason: &str| {
        let error = support::full_text(&fails::<()>(outcome, ErrorKind::Conversion));
        assert!(error.starts_with(&format!("{command}: wanted suite::serde::User")), "{error}");
        assert!(
            error.contains(reason) && !error.contains("secret") && !error.contains("256"),
            "{error}"
        );
    };
    let read_hash = async || db.hgetall::<Fields<User>>(key).await.map(drop);
    check(read_hash().await, "HGETALL", "no field `id`");
    let misfits = [
        ("level", "256", "in the field `level`, a value is not u8"),
        ("admin", "secret", "in the field `admin`, a value is not a boolean"),
        ("plan", "secret", r#"not one of ["free", "paid"]"#),
        ("tags", "secret", "in the field `tags`, a value is not JSON"),
        ("tags", r#""secret""#, "JSON with another type or value"),
        ("tags", "[] secret", "trailing characters"),
    ];
    for (field, value, reason) in misfits {
        db.pipeline((db.hset(key, Fields(ada())), db.hset(key, (field, value)))).await.unwrap();
        check(read_hash().await, "HGETALL", reason);
    }
    for (json, reason) in
        [("secret", "not JSON"), (r#"{"id":"secret"}"#, "line 1"), ("{}", "missing field `id`")]
    {
        db.set(key, json).await.unwrap();
        check(db.get::<Json<User>>(key).await.map(drop), "GET", reason);
    }
}
