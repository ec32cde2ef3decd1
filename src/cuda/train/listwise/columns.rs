//! The margins and the gradients of all rows, each as one array on the card.

use crate::cuda::runtime::{Address, Buffer, Stream};
use crate::cuda::train::page::Page;
use crate::cuda::train::swap::each_page;
use crate::error::Result;
use crate::objective::rows::GradientPair;

/// Where the kernels read each row's margins, and write its gradients.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    pub margins: Address,
    /// The distance between two of a row's margins.
    pub pitch: usize,
    pub gradients: Address,
}

impl Columns {
    pub fn of_page(page: &Page) -> Self {
        let (margins, gradients) = (page.margins.address(), page.gradients.address());
        Self { margins, pitch: page.pitch, gradients }
    }
}

/// The columns of rows that lie in several pages, or on the host.
pub(super) struct JoinedPages {
    margins: Buffer<f64>,
    gradients: Buffer<GradientPair>,
    stream: Stream,
}

impl JoinedPages {
    /// What a row takes, or `None` if `pages` serve as they are.
    pub fn row_bytes(pages: &[Page], outputs: usize) -> Option<usize> {
        let bytes = outputs * size_of::<f64>() + size_of::<GradientPair>();
        (!matches!(pages, [page] if page.is_resident())).then_some(bytes)
    }

    pub fn new(stream: &Stream, rows: usize, outputs: usize) -> Result<Self> {
        let (margins, gradients) = (stream.alloc(rows * outputs)?, stream.zeros(rows)?);
        Ok(Self { margins, gradients, stream: stream.clone() })
    }

    /// Copies the margins of `pages`.
    pub fn gather(&self, pages: &mut [Page]) -> Result<Columns> {
        let Self { margins, gradients, stream } = self;
        let pitch = gradients.len();
        each_page(pages, |page| {
            (0..margins.len() / pitch).try_for_each(|output| {
                let (to, from) = (output * pitch + page.range.start, output * page.pitch);
                margins.copy_on(stream, to, &page.margins, from..from + page.rows())
            })
        })?;
        Ok(Columns { margins: margins.address(), pitch, gradients: gradients.address() })
    }

    /// Gives `pages` their gradients.
    pub fn scatter(&self, pages: &mut [Page]) -> Result<()> {
        each_page(pages, |page| {
            page.gradients.copy_on(&self.stream, 0, &self.gradients, page.range.clone())
        })
    }
}
