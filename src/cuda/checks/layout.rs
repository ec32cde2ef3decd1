//! The sizes, offsets and values that Rust and the kernels share. Rust's become `static_assert`s at the
//! end of a kernel file, which NVRTC then checks.

use crate::cuda::runtime::Program;
use crate::error::Result;

/// Declares what a Rust module shares with a file of kernels/cuda/, and makes a test of it:
///
/// ```text
/// shared_with_kernels! { "route.cu";
///     struct TreeView as Tree { state, nodes, words as "set_words" }
///     enum LossKind in "row_losses::" { SquaredError, Logistic }
///     const THREADS => "THREADS";
/// }
/// ```
///
/// A struct must list all its fields, and an enum all its variants, or the tests do not compile. `as` gives
/// the kernels' name where that differs; a variant `SquaredError` is their `SQUARED_ERROR`.
#[macro_export]
macro_rules! shared_with_kernels {
    (
        $file:literal;
        $(struct $struct:ident $(as $twin:ident)? { $($field:ident $(as $member:literal)?),* $(,)? })*
        $(enum $enum:ident in $scope:literal { $($variant:ident),* $(,)? })*
        $(const $value:expr => $expression:literal;)*
    ) => {
        #[test]
        #[ignore = "needs NVRTC"]
        fn nvrtc_agrees_on_what_is_shared() {
            let mut assertions = $crate::cuda::checks::layout::Assertions::default();
            $(
                let _lists_every_field = |$struct { $($field: _),* }: $struct| ();
                let name = [$(stringify!($twin),)? stringify!($struct)][0];
                assertions.equal(&format!("sizeof({name})"), size_of::<$struct>() as u64);
                $(
                    let member = [$($member,)? stringify!($field)][0];
                    assertions.offset(name, member, std::mem::offset_of!($struct, $field));
                )*
            )*
            $(
                let _lists_every_variant = |variant| match variant { $($enum::$variant)|* => () };
                $(assertions.variant($scope, stringify!($variant), $enum::$variant as u64);)*
            )*
            $(assertions.equal($expression, $value as u64);)*
            assertions.check($file).unwrap_or_else(|error| panic!("{error}"));
        }
    };
}

/// Lines of C++, each a `static_assert`.
#[derive(Default)]
pub(crate) struct Assertions(String);

impl Assertions {
    pub fn equal(&mut self, expression: &str, value: u64) {
        let message = format!("in Rust, {expression} is {value}");
        self.0 += &format!("static_assert(({expression}) == {value}ull, \"{message}\");\n");
    }

    pub fn offset(&mut self, of_struct: &str, member: &str, offset: usize) {
        self.equal(&format!("__INTADDR__(&(({of_struct}*)0)->{member})"), offset as u64);
    }

    /// `name` is the variant's in Rust.
    pub fn variant(&mut self, scope: &str, name: &str, value: u64) {
        let mut constant = scope.to_owned();
        for (position, letter) in name.char_indices() {
            constant.extend((position > 0 && letter.is_ascii_uppercase()).then_some('_'));
            constant.push(letter.to_ascii_uppercase());
        }
        self.equal(&constant, value);
    }

    /// Has NVRTC check the assertions at the end of `file`, with the macros of its first specialisation.
    pub fn check(&self, file: &'static str) -> Result<()> {
        let specialised =
            crate::cuda::programs().into_iter().find(|program| program.file() == file);
        specialised.unwrap_or(Program::new(file)).check_with(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs NVRTC"]
    fn nvrtc_finds_an_offset_that_differs() {
        let with_offset = |offset| {
            let mut assertions = Assertions::default();
            assertions.offset("Sums", "h", offset);
            assertions.check("rules.cuh")
        };
        with_offset(8).unwrap();
        assert!(with_offset(4).unwrap_err().to_string().contains("->h) is 4"));
    }
}
