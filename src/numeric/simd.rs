//! Choosing the processor's vector instructions at run time.
//!
//! Every choice gives the same results, bit for bit: no loop fuses or reorders floating-point operations
//! whose results are kept.

use std::sync::LazyLock;

/// A set of SIMD instructions. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Instructions {
    /// What every processor of the architecture has, such as SSE2.
    Plain,
    #[cfg(target_arch = "aarch64")]
    Neon,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// The widest instructions that this processor has.
static WIDEST: LazyLock<Instructions> =
    LazyLock::new(|| present().last().unwrap_or(Instructions::Plain));

/// The sets of instructions that this processor has, narrowest first.
fn present() -> impl Iterator<Item = Instructions> {
    #[cfg(target_arch = "x86_64")]
    macro_rules! has {
        ($($feature:tt)+) => { $(is_x86_feature_detected!($feature))&&+ };
    }
    let all = [
        (Instructions::Plain, true),
        #[cfg(target_arch = "aarch64")]
        (Instructions::Neon, true),
        #[cfg(target_arch = "x86_64")]
        (Instructions::Avx2, has!("avx2" "fma" "bmi1" "bmi2" "popcnt")),
        #[cfg(target_arch = "x86_64")]
        (Instructions::Avx512, has!("avx512f" "avx512bw" "avx512dq" "avx512vl")),
    ];
    all.into_iter().map_while(|(instructions, has)| has.then_some(instructions))
}

/// The instructions that vectorised loops are to use.
#[inline]
pub(crate) fn instructions() -> Instructions {
    #[cfg(test)]
    if let Some(chosen) = present().nth(tests::CHOSEN.load(std::sync::atomic::Ordering::Relaxed)) {
        return chosen;
    }
    *WIDEST
}

/// Starts to load `values[index]` into the cache. The index may be out of range.
#[inline(always)]
pub(crate) fn prefetch<T>(values: &[T], index: usize) {
    let address = values.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch neither reads nor faults, and every x86-64 has the instruction.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Compiles a function once for each kind of [`Instructions`], and calls the widest. Whatever it calls
/// in its loops must be inlined.
macro_rules! vectorised {
    (
        $(#[$attribute:meta])*
        $visibility:vis fn $name:ident $(<$($generic:ident: $bound:path),+>)?
        ($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block
    ) => {
        $(#[$attribute])*
        $visibility fn $name $(<$($generic: $bound),+>)? ($($argument: $type),*) $(-> $result)? {
            #[cfg(target_arch = "x86_64")]
            {
                use $crate::numeric::simd::{Instructions, instructions};

                #[target_feature(enable = "avx2,fma,bmi1,bmi2,popcnt")]
                fn avx2 $(<$($generic: $bound),+>)? ($($argument: $type),*) $(-> $result)? $body

                #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi1,bmi2,popcnt")]
                fn avx512 $(<$($generic: $bound),+>)? ($($argument: $type),*) $(-> $result)? $body

                match instructions() {
                    // SAFETY: the processor has the instructions.
                    Instructions::Avx512 => return unsafe { avx512($($argument),*) },
                    // SAFETY: the processor has the instructions.
                    Instructions::Avx2 => return unsafe { avx2($($argument),*) },
                    Instructions::Plain => {}
                }
            }
            $body
        }
    };
}
pub(crate) use vectorised;

#[cfg(test)]
pub(crate) mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::sync::{Mutex, PoisonError};

    use super::*;

    /// The position in [`present`] of the instructions that a test has chosen. Other tests follow it
    /// too, which cannot change their results.
    pub(crate) static CHOSEN: AtomicUsize = AtomicUsize::new(usize::MAX);

    /// Calls `test` with each kind of instructions that this processor has in force, the plain first.
    pub fn with_each<T>(mut test: impl FnMut() -> T) -> Vec<T> {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let run = |(position, expected)| {
            CHOSEN.store(position, Ordering::Relaxed);
            assert_eq!(instructions(), expected);
            println!("with {expected:?}");
            test()
        };
        present().enumerate().map(run).collect()
    }
}
