//! Optimistic transactions: read, decide, and write only if nothing changed in between.

mod support;

use futures::future::try_join_all;
use redlatch::{Client, Commit};
use std::process::ExitCode;
use support::{Result, Sandbox};

#[tokio::main]
async fn main() -> ExitCode {
    support::run(example).await
}

async fn example(db: &Client, sandbox: &Sandbox) -> Result {
    let (wallet, shop) = (sandbox.key("wallet"), sandbox.key("shop"));
    db.set(&wallet, 100).await?;

    // Ten payments of 30 race for 100. The closure runs again after each conflict.
    let pay = || {
        db.check_and_set(db.get::<i64>(&wallet), |funds| {
            (funds? >= 30).then(|| (db.decrby(&wallet, 30), db.incrby(&shop, 30)))
        })
    };
    let paid = try_join_all((0..10).map(|_| pay())).await?.into_iter().flatten().count();
    println!("{paid} of 10 payments went through");
    assert_eq!(paid, 3);

    // Write the loop yourself when one read depends on another, or the decision has to await.
    let payee = sandbox.key("payee");
    db.set(&payee, &shop).await?;
    let mut watch = db.watch();
    let balance = loop {
        let account: String = watch.read(db.get(&payee)).await?.ok_or("no payee")?;
        let balance: i64 = watch.read(db.get(&account)).await?.unwrap_or(0);
        if let Commit::Done(balance) = watch.commit(db.incrby(&account, balance / 10)).await? {
            break balance;
        }
    };
    println!("with interest, the shop has {balance}");
    Ok(())
}
