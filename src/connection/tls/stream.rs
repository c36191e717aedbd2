//! A TLS stream that is exact about what it has taken.

use super::failure;
use std::{
    io::{self, Write},
    pin::Pin,
    task::{Context, Poll, ready},
};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::client::TlsStream;

pub(super) struct Encrypted<S>(pub(super) TlsStream<S>);

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for Encrypted<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Err(cause) = ready!(Pin::new(&mut self.0).poll_read(cx, buf)) else {
            return Poll::Ready(Ok(()));
        };
        Poll::Ready(match failure::refusal(&cause) {
            Some(refusal) => Err(io::Error::other(refusal.with_source(cause))),
            // Servers close without a word, and a reply that is cut short shows by itself.
            None if cause.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            None => Err(cause),
        })
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Encrypted<S> {
    /// Only encrypts; the next write or flush sends. tokio-rustls would do both, and so can fail
    /// after part of `bytes` has left, which the driver would take for unwritten and send again.
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.0.get_ref().1.wants_write() {
            ready!(self.as_mut().poll_flush(cx))?;
        }
        Poll::Ready(self.0.get_mut().1.writer().write(bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

#[cfg(all(test, feature = "testing-tls"))]
mod tests {
    use super::*;
    use crate::{connection::tls::trust, testing::Certificates};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio_rustls::TlsConnector;

    #[tokio::test]
    async fn no_byte_arrives_that_was_not_reported_as_written() {
        let certificates = Certificates::generate().unwrap();
        let connector = TlsConnector::from(trust::load(&certificates.client()).await.unwrap());
        let (near, far) = tokio::io::duplex(1 << 20);
        let (client, server) = tokio::join!(
            connector.connect("localhost".try_into().unwrap(), BreaksAfter(near, 40 << 10)),
            certificates.acceptor().unwrap().accept(far)
        );
        let (mut client, mut server) = (Encrypted(client.unwrap()), server.unwrap());
        let write = async move {
            let mut reported = 0;
            while let Ok(count) = client.write(&[7; 60 << 10]).await {
                reported += count;
            }
            reported
        };
        let mut arrived = Vec::new();
        let (reported, _) = tokio::join!(write, server.read_to_end(&mut arrived));
        assert!((1..=reported).contains(&arrived.len()), "{} of {reported}", arrived.len());
    }

    /// Takes this many bytes, and then fails.
    struct BreaksAfter(tokio::io::DuplexStream, usize);

    impl AsyncRead for BreaksAfter {
        fn poll_read(
            mut self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            buf: &mut ReadBuf<'_>,
        ) -> Poll<io::Result<()>> {
            Pin::new(&mut self.0).poll_read(cx, buf)
        }
    }

    impl AsyncWrite for BreaksAfter {
        fn poll_write(
            mut self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            bytes: &[u8],
        ) -> Poll<io::Result<usize>> {
            self.1 = self.1.checked_sub(bytes.len()).ok_or(io::ErrorKind::BrokenPipe)?;
            Pin::new(&mut self.0).poll_write(cx, bytes)
        }

        fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Ready(Ok(()))
        }

        fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Ready(Ok(()))
        }
    }
}
