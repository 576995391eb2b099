//! The partial sums that `row_stream/sums.hpp` leaves of a block's results.

use super::geometry::Geometry;
use super::mosaic::{Images, Layout};
use crate::prelude::*;
use crate::sums::{OwnSums, suit_the_store};
use crate::utility::total::{Pieces, Rows};

/// Whether the instance can sum the results of `conv`.
pub fn are_served(geometry: &Geometry<'_>, conv: &Conv) -> bool {
    let (asked, [_, height, width]) = (conv.standard_sums, conv.axes);
    let images_are_whole = conv.y.shape[2] == 1 && width.dilation == 1;
    suit_the_store(conv)
        && geometry.summed_run().is_some()
        // Without a dilation of the height, all positions of a row are outputs or none is.
        && height.dilation == 1
        && (!asked.image_sum || images_are_whole && !asked.sum && !asked.sum_of_squares)
}

/// The partial sums of a problem that the instance serves, cut up as `layout` says.
pub fn own(images: &Images<'_>, layout: &Layout) -> Option<OwnSums> {
    let (geometry, conv) = (images.geometry, images.conv);
    let run = u64::from(geometry.summed_run().filter(|_| are_served(geometry, conv))?);
    let runs = u64::from(geometry.instance.tile.m) / run;
    let rows = if conv.standard_sums.image_sum {
        let [height, width] = images.spans;
        let down = Pieces::new(height.pitch, height.outputs, layout.strip_rows);
        let across = Pieces::new(width.pitch, width.outputs, run);
        let counts = [layout.strips() + layout.bands, layout.tiles * runs + layout.across];
        Rows::mosaic([down, across], counts, layout.across)
    } else {
        Rows::packed(layout.splits())
    };
    let additions = (layout.strip_rows + 1) * run + runs;
    Some(OwnSums { rows, additions, has_redo: images.has_structural_zeros() })
}
