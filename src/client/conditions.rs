//! The conditions that EXPIRE and ZADD share.

/// Gives a builder the conditions NX, XX, GT and LT, each with the doc comment that comes before it.
macro_rules! conditions {
    ($builder:ident: #[$nx:meta] nx, #[$xx:meta] xx, #[$gt:meta] gt, #[$lt:meta] lt,) => {
        impl<T> $builder<'_, T> {
            #[$nx]
            pub fn nx(self) -> Self {
                Self(
                    self.0
                        .choose($crate::exec::Choice::Condition, "NX")
                        .exclude($crate::exec::Choice::Comparison),
                )
            }

            #[$xx]
            pub fn xx(self) -> Self {
                Self(self.0.choose($crate::exec::Choice::Condition, "XX"))
            }

            #[$gt]
            pub fn gt(self) -> Self {
                Self(self.0.choose($crate::exec::Choice::Comparison, "GT"))
            }

            #[$lt]
            pub fn lt(self) -> Self {
                Self(self.0.choose($crate::exec::Choice::Comparison, "LT"))
            }
        }
    };
}
pub(super) use conditions;
