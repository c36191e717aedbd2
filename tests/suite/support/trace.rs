//! A `tracing` subscriber that keeps what it is told.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    sync::{Arc, Mutex},
};
use tracing::{
    Dispatch, Event, Level, Metadata, Subscriber,
    field::{Field, Visit},
    span,
    subscriber::DefaultGuard,
};

/// The fields of one span or event, as text.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Fields(BTreeMap<&'static str, String>);

impl Fields {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name(), value.to_owned());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.0.insert(field.name(), format!("{value:?}"));
    }
}

#[derive(Debug, Default)]
struct Log {
    spans: Vec<Fields>,
    events: Vec<Fields>,
}

/// Captures this thread, and so all the tasks of a single-thread test, until it is dropped.
#[derive(Debug)]
pub struct Trace {
    log: Arc<Mutex<Log>>,
    _guards: (DefaultGuard, Dispatch),
}

impl Trace {
    pub fn start(level: Level) -> Trace {
        let log = Arc::<Mutex<Log>>::default();
        let recorder = || Recorder { log: Arc::clone(&log), level };
        // With a single subscriber, tracing lets whichever thread reaches an event first turn it off for all.
        let second = Dispatch::new(recorder());
        Trace { _guards: (tracing::subscriber::set_default(recorder()), second), log }
    }

    /// The spans that were opened since the last call.
    pub fn take_spans(&self) -> Vec<Fields> {
        let spans =
            self.log.lock().unwrap().spans.iter_mut().map(std::mem::take).collect::<Vec<_>>();
        spans.into_iter().filter(|span| span.get("otel.name").is_some()).collect()
    }

    pub fn events(&self, message: &str) -> Vec<Fields> {
        let events = self.log.lock().unwrap().events.clone();
        events.into_iter().filter(|event| event.get("message") == Some(message)).collect()
    }
}

struct Recorder {
    log: Arc<Mutex<Log>>,
    level: Level,
}

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() <= self.level
    }

    fn new_span(&self, span: &span::Attributes<'_>) -> span::Id {
        let spans = &mut self.log.lock().unwrap().spans;
        spans.push(Fields::default());
        span.record(spans.last_mut().unwrap());
        span::Id::from_u64(spans.len() as u64)
    }

    fn record(&self, id: &span::Id, values: &span::Record<'_>) {
        values.record(&mut self.log.lock().unwrap().spans[id.into_u64() as usize - 1]);
    }

    fn event(&self, event: &Event<'_>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        self.log.lock().unwrap().events.push(fields);
    }

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
