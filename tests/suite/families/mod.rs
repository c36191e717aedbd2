//! Every typed command and option. A family is a table of calls and their results, which runs three
//! times: call by call, with each in a pipeline, and with each in a transaction. `coverage` holds the
//! same tables against the server's own list of commands.

mod bits_and_places;
mod hashes;
mod keys;
mod lists;
mod scans;
mod server;
mod sets;
mod sorted_sets;
mod streams;
mod strings;
mod table;
mod version;

pub use table::{Family, Place, Table};
pub use version::{Since, Version};

macro_rules! families {
    ($($place:ident $module:ident::$table:ident),+ $(,)?) => {
        pub const ALL: &[Family] = &[$($module::$table),+];
        $(
            #[tokio::test]
            async fn $table() {
                table::run($module::$table, Place::$place).await;
            }
        )+
    };
}

families![
    Shared strings::strings,
    Shared strings::string_conditions,
    Shared strings::counters,
    Shared strings::std_types,
    Shared keys::keys,
    Shared keys::lifetimes,
    Own keys::databases,
    Shared hashes::hashes,
    Shared hashes::field_lifetimes,
    Shared lists::lists,
    Shared lists::list_pops,
    Shared sets::sets,
    Shared sets::hyperloglogs,
    Shared sorted_sets::sorted_sets,
    Shared sorted_sets::sorted_set_ranges,
    Shared sorted_sets::sorted_set_algebra,
    Shared streams::streams,
    Shared streams::groups,
    Shared streams::pending_entries,
    Shared bits_and_places::bitmaps,
    Shared bits_and_places::places,
    Shared server::scripts,
    Own server::functions,
    Own server::administration,
];
