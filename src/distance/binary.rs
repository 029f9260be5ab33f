//! Distances between rows of bits. Each is a ratio of counts, so one rounding gives its key.

#[derive(Clone, Copy, PartialEq)]
pub enum Binary {
    Dice,
    Hamming,
    Jaccard,
    RogersTanimoto,
    RussellRao,
    SokalSneath,
    Yule,
}

impl Binary {
    /// Those that take any number but 0 as true. Hamming compares the numbers themselves.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "dice" => Self::Dice,
            "jaccard" => Self::Jaccard,
            "rogerstanimoto" | "sokalmichener" => Self::RogersTanimoto,
            "russellrao" => Self::RussellRao,
            "sokalsneath" => Self::SokalSneath,
            "yule" => Self::Yule,
            _ => return None,
        })
    }

    /// The keys of `W` rows, from the numbers of bits: in all, set in the query, set in each row, and
    /// set in both. 0 / 0 counts as 0.
    #[inline(always)]
    pub fn keys<const W: usize>(
        self,
        all: f64,
        query: f64,
        rows: &[f64; W],
        both: &[f64; W],
    ) -> [f64; W] {
        // The parts of a ratio come from the bits set in both, in the query only and in the row only.
        macro_rules! each {
            (|$both:pat_param, $a:pat_param, $b:pat_param| $above:expr, $below:expr) => {{
                let mut keys = [0.0; W];
                for i in 0..W {
                    let ($both, $a, $b) = (both[i], query - both[i], rows[i] - both[i]);
                    keys[i] = super::ratio::ratio($above, $below);
                }
                keys
            }};
        }
        match self {
            Self::Dice => each!(|t, a, b| a + b, 2.0 * t + a + b),
            Self::Hamming => each!(|_, a, b| a + b, all),
            Self::Jaccard => each!(|t, a, b| a + b, t + a + b),
            Self::RogersTanimoto => each!(|_, a, b| 2.0 * (a + b), all + a + b),
            Self::RussellRao => each!(|t, _, _| all - t, all),
            Self::SokalSneath => each!(|t, a, b| 2.0 * (a + b), t + 2.0 * (a + b)),
            Self::Yule => each!(|t, a, b| 2.0 * (a * b), t * (all - t - a - b) + a * b),
        }
    }
}
