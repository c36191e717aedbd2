//! The manual. This module exists only in the documentation.

// The links come first, because the first definition of a label wins.
macro_rules! page {
    ($name:ident, $path:literal) => {
        #[doc = concat!(include_str!("manual_links.md"), "\n", include_str!($path))]
        pub mod $name {}
    };
}

#[cfg(any(feature = "serde", not(doctest)))]
page!(guide, "../docs/guide.md");
page!(migrating, "../docs/migrating.md");
page!(deployments, "../docs/deployments.md");
page!(failures, "../docs/failures.md");
page!(locks, "../docs/locks.md");
page!(flash_sale, "../docs/flash-sale.md");
page!(telemetry, "../docs/telemetry.md");
page!(performance, "../docs/performance.md");
page!(architecture, "../docs/architecture.md");
