//! Credentials that rotate while connections live.

use crate::support::{Lab, eventually, fails, ms, next_gap, next_text, poll_once, secs, soon};
use redlatch::{
    BoxError, Client, Commit, Config, Credentials, CredentialsProvider, ErrorKind, async_trait,
};
use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

type Answer = fn() -> Result<Credentials, BoxError>;

struct Vault {
    answer: Mutex<Answer>,
    asked: AtomicUsize,
}

#[async_trait]
impl CredentialsProvider for Vault {
    async fn credentials(&self) -> Result<Credentials, BoxError> {
        self.asked.fetch_add(1, SeqCst);
        let answer = *self.answer.lock().unwrap();
        answer()
    }
}

impl Vault {
    fn hand_out(&self, answer: Answer) {
        *self.answer.lock().unwrap() = answer;
    }

    async fn until_asked_again(&self, times: usize) {
        let goal = self.asked.load(SeqCst) + times;
        eventually("the provider is asked", async || self.asked.load(SeqCst) >= goal).await;
    }
}

fn token(user: &str) -> Result<Credentials, BoxError> {
    Ok(Credentials::new(format!("token-{user}")).username(user).expires_in(ms(60)))
}

/// A server with the users `blue` and `green`, and a client that has not connected yet.
async fn start(settings: &str, answer: Answer) -> (Lab, Arc<Vault>, Client) {
    let lab = Lab::start().await;
    for user in ["blue", "green"] {
        lab.run(&format!("ACL SETUSER {user} on >token-{user} ~* &* +@all")).await;
    }
    let vault = Arc::new(Vault { answer: Mutex::new(answer), asked: AtomicUsize::new(0) });
    let config: Config = lab.url(settings).parse().unwrap();
    let db = Client::lazy(config.credentials(Arc::clone(&vault))).unwrap();
    (lab, vault, db)
}

/// Deleting a user closes its connections, as a service does when a token expires.
async fn retire_blue(lab: &Lab) {
    let is_unused =
        async || !lab.admin.cmd::<String>("CLIENT LIST").await.unwrap().contains("user=blue");
    eventually("no connection is blue's", is_unused).await;
    lab.run("ACL DELUSER blue").await;
}

async fn whoami(db: &Client) -> String {
    db.cmd("ACL WHOAMI").read_only().await.unwrap()
}

#[tokio::test]
async fn the_provider_is_asked_for_each_connection() {
    let (lab, vault, db) = start("username=blue", || Ok(Credentials::new("token-blue"))).await;
    assert_eq!([whoami(&db).await, whoami(&db.dedicated()).await], ["blue", "blue"]);
    assert_eq!(vault.asked.load(SeqCst), 2);
    vault.hand_out(|| Ok(Credentials::new("token-green").username("green")));
    lab.run("ACL DELUSER blue").await;
    assert_eq!(whoami(&db).await, "green");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn live_connections_change_user_without_failing_a_call() {
    let (lab, vault, db) = start("timeout=30s", || token("blue")).await;
    let mut open = db.watch();
    open.read(db.exists("watched")).await.unwrap();
    let blocked = tokio::spawn({
        let db = db.clone();
        async move { db.brpop::<String, u32>("jobs", None).await }
    });
    lab.until_blocked(1).await;
    db.check_and_set(db.exists("warm"), |_| Some(db.incr("warm"))).await.unwrap();
    db.ping().await.unwrap();
    let (links, done) = (lab.relay.total_links(), AtomicBool::new(false));

    let load = async {
        let mut rounds = 0;
        while !done.load(SeqCst) {
            rounds += 1;
            assert_eq!(
                db.transaction((db.incr("a"), db.incr("b"))).await.unwrap(),
                (rounds, rounds)
            );
            let counted = db.check_and_set(db.exists("c"), |_| Some(db.incr("c"))).await;
            assert_eq!(counted.unwrap(), Some(rounds));
        }
    };
    let rotate = async {
        vault.hand_out(|| token("green"));
        retire_blue(&lab).await;
        vault.until_asked_again(4).await;
        done.store(true, SeqCst);
    };
    tokio::join!(load, rotate);

    assert_eq!(open.commit(db.incr("watched")).await.unwrap(), Commit::Done(1));
    db.rpush("jobs", 7).await.unwrap();
    assert_eq!(soon(blocked).await.unwrap().unwrap(), Some(("jobs".to_owned(), 7)));
    assert_eq!(lab.relay.total_links(), links);
}

#[tokio::test]
async fn a_resp3_subscriber_logs_in_again_and_misses_nothing() {
    let (lab, vault, db) = start("protocol=3", || token("blue")).await;
    let mut news = db.subscribe("news").await.unwrap();
    vault.hand_out(|| token("green"));
    retire_blue(&lab).await;
    lab.admin.publish("news", "after").await.unwrap();
    assert_eq!(next_text(&mut news).await, "after");
}

#[tokio::test]
async fn a_resp2_subscriber_is_replaced_with_a_gap_but_only_for_new_credentials() {
    let (lab, vault, db) = start("protocol=2", || token("blue")).await;
    let mut news = db.subscribe("news").await.unwrap();
    vault.until_asked_again(3).await;
    lab.admin.publish("news", "before").await.unwrap();
    assert_eq!(next_text(&mut news).await, "before");
    vault.hand_out(|| token("green"));
    next_gap(&mut news).await;
    retire_blue(&lab).await;
    lab.admin.publish("news", "after").await.unwrap();
    assert_eq!(next_text(&mut news).await, "after");
}

#[tokio::test]
async fn a_connection_outlasts_a_provider_that_fails_lies_or_panics() {
    let (lab, vault, db) = start("", || token("blue")).await;
    db.ping().await.unwrap();
    let troubles: [Answer; 3] =
        [|| Err("sealed".into()), || token("nobody"), || panic!("a provider with a bug")];
    for trouble in troubles {
        vault.hand_out(trouble);
        vault.until_asked_again(2).await;
        assert_eq!(whoami(&db).await, "blue");
    }
    vault.hand_out(|| token("green"));
    retire_blue(&lab).await;
    assert_eq!(lab.relay.total_links(), 1);
}

#[tokio::test]
async fn a_call_waits_for_a_failing_provider_and_its_timeout_says_why() {
    let (_lab, vault, db) = start("timeout=30s", || Err("the vault is sealed".into())).await;
    let waiting = poll_once(db.incr("n")).await;
    vault.until_asked_again(2).await;
    let error = fails(db.with_timeout(ms(20)).incr("n").await, ErrorKind::Timeout);
    assert!(error.to_string().contains("the vault is sealed") && !error.may_have_run(), "{error}");
    vault.hand_out(|| token("blue"));
    assert_eq!(waiting.await.unwrap(), 1);
}

#[tokio::test]
async fn a_wrong_token_fails_at_once_and_is_not_shown() {
    let (_lab, _vault, db) = start("", || token("hunter2")).await;
    let error = fails(soon(db.with_timeout(secs(600)).ping()).await, ErrorKind::Auth);
    let shown = format!("{error} {db:?} {:?}", Credentials::new("hunter2"));
    assert!(shown.contains("WRONGPASS") && !shown.contains("hunter2"), "{shown}");
}

#[tokio::test]
async fn a_new_user_must_prove_again_that_it_may_use_multi() {
    let (lab, vault, db) = start("", || token("blue")).await;
    lab.run("ACL SETUSER green -multi").await;
    db.transaction(db.incr("n")).await.unwrap();
    vault.hand_out(|| token("green"));
    retire_blue(&lab).await;
    assert!(!fails(db.transaction(db.incr("n")).await, ErrorKind::Server).may_have_run());
    assert_eq!(db.get("n").await.unwrap(), Some(1));
}

#[tokio::test]
async fn a_held_lock_and_its_queue_outlast_a_rotation() {
    let (lab, vault, db) = start("lock_restart_delay=0s", || token("blue")).await;
    let config: Config = lab.url("lock_restart_delay=0s").parse().unwrap();
    let rival = Client::lazy(config.credentials(Arc::clone(&vault))).unwrap();
    let guard = db.lock("job").acquire().await.unwrap();
    let waiter = tokio::spawn(rival.lock("job").acquire());
    let is_waiting = async || lab.calls("subscribe").await + lab.calls("ssubscribe").await > 0;
    eventually("the rival waits", is_waiting).await;
    vault.hand_out(|| token("green"));
    retire_blue(&lab).await;
    assert_eq!(guard.commit(db.incr("done")).await.unwrap(), 1);
    assert!(!waiter.is_finished());
    guard.release().await.unwrap();
    soon(waiter).await.unwrap().unwrap().release().await.unwrap();
}
