//! Throw-away servers and a fault relay, for tests.
