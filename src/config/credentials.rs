//! Credentials that change while a client runs.

use super::{Config, Secret};
use async_trait::async_trait;
use std::{fmt, sync::Arc, time::Duration};

/// Any error, as a [`CredentialsProvider`] returns it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A password or token, and how long it lasts.
#[derive(Debug, Clone)]
#[must_use]
pub struct Credentials {
    pub(crate) username: Option<String>,
    pub(crate) password: Secret,
    pub(crate) expires_in: Option<Duration>,
}

impl Credentials {
    /// The password or token of the configured user, or else of the default user.
    pub fn new(password: impl Into<String>) -> Self {
        Self { username: None, password: Secret(password.into().into_bytes()), expires_in: None }
    }

    /// The ACL user that the password belongs to.
    pub fn username(self, username: impl Into<String>) -> Self {
        Self { username: Some(username.into()), ..self }
    }

    /// How much longer the credentials are good, from now. When a half to three quarters of that
    /// has passed, a live connection asks the provider again, and logs in anew if they have changed.
    /// Default: they last as long as the connection.
    pub fn expires_in(self, remaining: Duration) -> Self {
        Self { expires_in: Some(remaining), ..self }
    }
}

/// A source of rotating passwords or tokens, such as a cloud's identity service or a mounted secret.
///
/// ```
/// use redlatch::{BoxError, Config, Credentials, CredentialsProvider, async_trait};
/// use std::time::Duration;
///
/// struct MountedSecret;
///
/// #[async_trait]
/// impl CredentialsProvider for MountedSecret {
///     async fn credentials(&self) -> Result<Credentials, BoxError> {
///         let token = tokio::fs::read_to_string("/run/secrets/redis").await?;
///         Ok(Credentials::new(token.trim()).expires_in(Duration::from_mins(1)))
///     }
/// }
///
/// let config = Config::new("cache.internal", 6379).username("app").credentials(MountedSecret);
/// ```
#[async_trait]
pub trait CredentialsProvider: Send + Sync + 'static {
    /// Called for each new connection and each renewal, so it should cache what is costly to get.
    ///
    /// After an error it is called again. Meanwhile live connections carry on, and a call that needs
    /// a new one waits until its deadline, whose error then includes this one.
    async fn credentials(&self) -> Result<Credentials, BoxError>;
}

#[async_trait]
impl<P: CredentialsProvider + ?Sized> CredentialsProvider for Arc<P> {
    async fn credentials(&self) -> Result<Credentials, BoxError> {
        P::credentials(self).await
    }
}

#[derive(Clone)]
pub(crate) struct Provider(pub(crate) Arc<dyn CredentialsProvider>);

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<provider>")
    }
}

impl Config {
    /// Asks this provider instead of using a fixed password.
    pub fn credentials(self, provider: impl CredentialsProvider) -> Self {
        Self { provider: Some(Provider(Arc::new(provider))), ..self }
    }
}
