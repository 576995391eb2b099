//! What a family answers when an instance serves a problem.

use crate::args::{KernelArguments, KernelStruct};
use crate::kernel::Entry;
use crate::{Rejection, Split};

/// The launches that compute a problem, in order, on one stream.
#[derive(Debug)]
pub struct Schedule {
    /// How the work is divided between blocks.
    pub split: Split,
    /// The launches; none when there is nothing to write.
    pub launches: Vec<Launch>,
    /// The scratch memory that the launches share.
    pub workspace: Workspace,
    /// The cost model's time, which ranks instances.
    pub estimate_us: f64,
}

/// Launches, and the scratch memory that they share.
pub type Launches = (Vec<Launch>, Workspace);

/// One launch, as a driver receives it.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The entry point.
    pub symbol: String,
    /// The [end of that symbol](Entry::suffix), which says what the launch does.
    pub suffix: &'static str,
    /// Blocks along x, y and z.
    pub grid: [u32; 3],
    /// Threads of a block along x, y and z.
    pub block: [u32; 3],
    /// Dynamic LDS.
    pub lds_bytes: u32,
    /// Whether the kernel allows programmatic dependent launch: it waits for earlier launches itself.
    pub dependent_launch: bool,
    /// The kernel's parameter. Its pointers, alpha and beta are unbound.
    pub arguments: KernelArguments,
}

impl Launch {
    /// Blocks in one row of a grid. HIP wants fewer than 2^32 threads along each axis.
    pub const GRID_ROW: u32 = 1 << 21;
    const GRID_ROWS: u64 = 65_535;

    /// A launch of at least `blocks` blocks. A kernel ignores those that round the grid up. The
    /// symbol is left for whoever knows the name of the code object.
    pub fn new(
        entry: &Entry,
        blocks: u64,
        arguments: impl KernelStruct,
    ) -> Result<Self, Rejection> {
        let row = u64::from(Self::GRID_ROW);
        Rejection::at_most("the number of blocks", blocks, row * Self::GRID_ROWS)?;
        Ok(Self {
            symbol: String::new(),
            suffix: entry.suffix,
            grid: [blocks.min(row) as u32, blocks.div_ceil(row) as u32, 1],
            block: [entry.threads, 1, 1],
            lds_bytes: entry.lds_bytes,
            dependent_launch: entry.dependent_launch,
            arguments: arguments.pack(),
        })
    }

    /// Whether the launch runs a utility kernel (a transpose, a padding, a split-K reduction or a sum),
    /// and not the chosen instance.
    pub fn is_utility(&self) -> bool {
        !self.suffix.is_empty()
    }
}

/// The scratch memory of a schedule, laid out part after part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Workspace {
    bytes: u64,
}

impl Workspace {
    /// The alignment of the workspace and of each of its parts.
    pub const ALIGNMENT: u64 = 256;

    /// Adds a part of `count` values of `T`, and returns its offset in bytes.
    pub fn reserve<T>(&mut self, count: u64) -> u64 {
        let offset = self.bytes;
        self.bytes += (count * size_of::<T>() as u64).next_multiple_of(Self::ALIGNMENT);
        offset
    }

    /// The size of all parts.
    pub fn bytes(self) -> u64 {
        self.bytes
    }
}
