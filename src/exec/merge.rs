//! Makes one reply out of those that several servers gave to one command. No I/O.

use super::refusal::PARTLY_RUN;
use crate::resp::{Cursor, error_line, frames};
use std::{collections::HashSet, fmt::Display, io::Write};

pub(super) enum Merge {
    Sum,
    /// The items of all the lists, once each.
    Union,
    /// Lists of the same names, each followed by a number to be summed.
    Tally,
    /// Any one, as they all say the same.
    Same,
    /// The smallest number, or the smallest at each place of a list.
    Least,
    /// A success if there is one. Servers with nothing to do answer with an error or nil.
    Any,
    /// For each item of the result, the reply whose next item it is.
    Interleave(Vec<usize>),
}

impl Merge {
    pub(super) fn write(&self, replies: &[&[u8]], writes: bool, out: &mut Vec<u8>) {
        let error = replies.iter().find_map(|reply| error_line(reply));
        let start = out.len();
        if let Some(line) = error.filter(|_| !matches!(self, Self::Any)) {
            let has_run = writes && replies.iter().any(|reply| error_line(reply).is_none());
            out.push(b'-');
            out.extend(line.iter().map(|&byte| if b"\r\n".contains(&byte) { b' ' } else { byte }));
            out.extend_from_slice(if has_run { PARTLY_RUN.as_bytes() } else { b"" });
            out.extend_from_slice(b"\r\n");
        } else if self.combine(replies, out).is_none() {
            out.truncate(start);
            out.extend_from_slice(b"-ERR the servers' replies do not fit together");
            out.extend_from_slice(if writes { PARTLY_RUN.as_bytes() } else { b"" });
            out.extend_from_slice(b"\r\n");
        }
    }

    fn combine(&self, replies: &[&[u8]], out: &mut Vec<u8>) -> Option<()> {
        // The length of the first, and the items of each.
        let lists = || {
            let items = replies.iter().map(|reply| Some(frames(list(reply)?.1)));
            Some((list(replies.first()?)?.0, items.collect::<Option<Vec<_>>>()?))
        };
        match self {
            Self::Sum => line(b':', sum(replies.iter().map(|reply| Some(*reply)))?, out),
            Self::Union => {
                let (mut seen, all) = (HashSet::new(), lists()?.1.into_iter().flatten());
                let items: Vec<_> = all.filter(|item| seen.insert(*item)).collect();
                line(b'*', items.len(), out);
                items.iter().for_each(|item| out.extend_from_slice(item));
            }
            Self::Tally => {
                let (len, mut lists) = lists()?;
                line(b'*', len / 2 * 2, out);
                for _ in 0..len / 2 {
                    out.extend_from_slice(lists.iter_mut().map(Iterator::next).min()??);
                    line(b':', sum(lists.iter_mut().map(Iterator::next))?, out);
                }
            }
            Self::Same => out.extend_from_slice(replies.first()?),
            Self::Least => match lists() {
                Some((len, mut lists)) => {
                    line(b'*', len, out);
                    for _ in 0..len {
                        line(b':', lists.iter_mut().map(|items| int(items.next()?)).min()??, out);
                    }
                }
                None => line(b':', replies.iter().map(|reply| int(reply)).min()??, out),
            },
            Self::Any => {
                let is_nil = |reply| Cursor::new(reply).reply().is_ok_and(|reply| reply.is_nil());
                let is_idle = |reply: &[u8]| reply.starts_with(b"-NOTBUSY");
                let rank = |reply| (is_idle(reply) || is_nil(reply), error_line(reply).is_none());
                let mut shuffled = replies.to_vec();
                fastrand::shuffle(&mut shuffled);
                out.extend_from_slice(shuffled.into_iter().min_by_key(|reply| rank(reply))?);
            }
            Self::Interleave(sources) => {
                let mut lists = lists()?.1;
                line(b'*', sources.len(), out);
                for &source in sources {
                    out.extend_from_slice(lists.get_mut(source)?.next()?);
                }
            }
        }
        Some(())
    }
}

fn sum<'a>(mut frames: impl Iterator<Item = Option<&'a [u8]>>) -> Option<i64> {
    frames.try_fold(0_i64, |sum, frame| sum.checked_add(int(frame?)?))
}

fn int(frame: &[u8]) -> Option<i64> {
    Cursor::new(frame).reply().ok()?.parse().ok()
}

/// The number of items, and their frames.
fn list(frame: &[u8]) -> Option<(usize, &[u8])> {
    let (head, items) = frame.split_at_checked(memchr::memchr(b'\n', frame)? + 1)?;
    let len = head.strip_prefix(b"*").or_else(|| head.strip_prefix(b"~"))?;
    Some((std::str::from_utf8(len).ok()?.trim_end().parse().ok()?, items))
}

fn line(kind: u8, number: impl Display, out: &mut Vec<u8>) {
    out.push(kind);
    // Writing to a vector cannot fail.
    let _ = write!(out, "{number}\r\n");
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(merge: Merge, replies: &[&str]) -> String {
        let replies: Vec<_> =
            replies.iter().map(|reply| reply.replace(' ', "\r\n") + "\r\n").collect();
        let mut out = Vec::new();
        merge.write(&replies.iter().map(String::as_bytes).collect::<Vec<_>>(), false, &mut out);
        String::from_utf8(out).unwrap().replace("\r\n", " ").trim_end().to_owned()
    }

    #[test]
    fn replies_are_combined_as_one_server_would_have_answered() {
        assert_eq!(merged(Merge::Sum, &[":2", ":40"]), ":42");
        assert_eq!(merged(Merge::Union, &["*1 +a", "*0", "*2 +b +a"]), "*2 +a +b");
        assert_eq!(merged(Merge::Tally, &["*2 +a :1", "*2 +a :2"]), "*2 +a :3");
        assert_eq!(merged(Merge::Least, &[":2", ":1"]), ":1");
        assert_eq!(merged(Merge::Least, &["*2 :1 :0", "*2 :0 :3"]), "*2 :0 :0");
        assert_eq!(merged(Merge::Interleave(vec![1, 0, 1]), &["*1 _", "*2 +a +b"]), "*3 +a _ +b");
        assert_eq!(merged(Merge::Any, &["-NOTBUSY", "+OK", "-NOTBUSY"]), "+OK");
        assert_eq!(merged(Merge::Any, &["+OK", "-UNKILLABLE"]), "-UNKILLABLE");
        assert_eq!(merged(Merge::Same, &["+OK", "-OOM"]), "-OOM");
    }

    #[test]
    fn replies_of_the_wrong_shape_are_an_error() {
        assert!(merged(Merge::Sum, &[":2", "*0"]).starts_with("-ERR"));
        assert!(merged(Merge::Interleave(vec![0, 0]), &["*1 _"]).starts_with("-ERR"));
        assert!(merged(Merge::Least, &["*2 :1 :0", "*1 :0"]).starts_with("-ERR"));
    }
}
