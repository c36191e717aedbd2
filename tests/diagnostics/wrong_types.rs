//! Calls that must not compile. `.ci/check-diagnostics` looks for the text of each `//~` comment in
//! the error for the line below it.

struct User;

async fn calls(db: redlatch::Client) {
    //~ is not a single Redis argument
    //~ wrap it in `Json(..)`
    db.set("key", User);
    //~ unwrap an `Option`
    db.set("key", Some(1));
    //~ widen a `u8`
    db.set("key", 1_u8);
    //~ is not a list of Redis arguments
    //~ collect an iterator first
    db.del(["a", "b"].iter());
    //~ wrap it in `Fields(..)`
    db.hset("key", User);
    //~ is not a range of Redis arguments
    db.zcount("key", 10);
    //~ a Redis reply cannot be converted to `User`
    //~ ask for `Json<T>` or `Fields<T>`
    db.get::<User>("key");
    //~ ask for an owned type
    db.get::<&str>("key");
    //~ is not a batch of commands
    //~ without awaiting them
    db.pipeline((db.incr("a").await, db.incr("b").await));
}
