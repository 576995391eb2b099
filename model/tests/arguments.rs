//! Packing, binding and reading kernel arguments.

use std::mem::offset_of;

use tileconv_model::Operand;
use tileconv_model::args::{
    ArgumentError, KernelArguments, Late, Pointer, ScalarType, Source, Sources,
};

type Outcome = Result<(), ArgumentError>;

/// What a C compiler makes of the arguments that `sample` appends.
#[repr(C)]
struct Expected {
    input: u64,
    count: i32,
    scale: f64,
    shift: f32,
    flag: u8,
    length: u64,
}

/// The arguments, with `count` left unbound if it is `None`.
fn sample(count: Option<i32>) -> Result<KernelArguments, ArgumentError> {
    let mut arguments = KernelArguments::new();
    arguments.append("input", Pointer(0x7f00_0000_1000))?;
    match count {
        Some(count) => arguments.append("count", count)?,
        None => arguments.append_unbound::<i32>("count")?,
    }
    arguments.append("scale", 0.1_f64)?;
    arguments.append("shift", -2.5_f32)?;
    arguments.append("flag", 7_u8)?;
    arguments.append("length", u64::MAX)?;
    Ok(arguments)
}

fn expected_bytes(count: i32) -> Vec<u8> {
    let mut bytes = vec![0; size_of::<Expected>()];
    let mut put = |at: usize, value: &[u8]| bytes[at..at + value.len()].copy_from_slice(value);
    put(offset_of!(Expected, input), &0x7f00_0000_1000_u64.to_le_bytes());
    put(offset_of!(Expected, count), &count.to_le_bytes());
    put(offset_of!(Expected, scale), &0.1_f64.to_le_bytes());
    put(offset_of!(Expected, shift), &(-2.5_f32).to_le_bytes());
    put(offset_of!(Expected, flag), &[7]);
    put(offset_of!(Expected, length), &u64::MAX.to_le_bytes());
    bytes
}

#[test]
fn values_lie_where_c_puts_them_with_zeros_between() -> Outcome {
    let arguments = sample(Some(-3))?;
    assert_eq!(arguments.size(), size_of::<Expected>());
    assert_eq!(arguments.bytes()?, expected_bytes(-3));
    Ok(())
}

#[test]
fn an_unbound_slot_takes_its_room_and_blocks_the_launch_until_bound() -> Outcome {
    let mut arguments = sample(None)?;
    assert_eq!(arguments.size(), size_of::<Expected>());
    assert_eq!(arguments.bytes(), Err(ArgumentError::Unbound("count".into())));
    arguments.bind("count", 41)?;
    assert_eq!(arguments.bytes()?, expected_bytes(41));
    Ok(())
}

#[test]
fn a_refused_change_leaves_the_arguments_as_they_were() -> Outcome {
    let mut arguments = sample(None)?;
    let wrong_type = ArgumentError::WrongType {
        name: "count".into(),
        actual: ScalarType::I32,
        requested: ScalarType::F32,
    };
    assert_eq!(arguments.bind("count", 1.0_f32), Err(wrong_type));
    assert_eq!(arguments.bind("size", 1), Err(ArgumentError::Unknown("size".into())));
    assert_eq!(arguments.bind("flag", 1_u8), Err(ArgumentError::AlreadyBound("flag".into())));
    assert_eq!(arguments.append("flag", 1_u8), Err(ArgumentError::Duplicate("flag".into())));
    assert_eq!(
        arguments.append_unbound::<u8>("count"),
        Err(ArgumentError::Duplicate("count".into()))
    );
    arguments.bind("count", 5)?;
    assert_eq!(arguments.bind("count", 6), Err(ArgumentError::AlreadyBound("count".into())));
    assert_eq!(arguments.bytes()?, expected_bytes(5));
    Ok(())
}

#[test]
fn changing_a_clone_leaves_the_original_alone() -> Outcome {
    let original = sample(None)?;
    let mut copy = original.clone();
    copy.bind("count", 1)?;
    copy.append("extra", 2_u32)?;
    assert!(original.bytes().is_err());
    assert_eq!((original.slots().len(), copy.slots().len()), (6, 7));
    Ok(())
}

#[test]
fn iteration_gives_back_each_value_in_order_and_skips_padding() -> Outcome {
    let arguments = sample(Some(-3))?;
    let sizes: Vec<_> = arguments.slots().map(|slot| (slot.name(), slot.bytes().len())).collect();
    assert_eq!(
        sizes,
        [("input", 8), ("count", 4), ("scale", 8), ("shift", 4), ("flag", 1), ("length", 8)]
    );

    let mut slots = arguments.slots();
    let start = slots.clone();
    let mut next = || slots.next().expect("six slots");
    assert_eq!(next().get(), Ok(Pointer(0x7f00_0000_1000)));
    assert_eq!(next().get(), Ok(-3_i32));
    assert_eq!(next().get(), Ok(0.1_f64));
    assert_eq!(next().get(), Ok(-2.5_f32));
    assert_eq!(next().get(), Ok(7_u8));
    assert_eq!(next().get(), Ok(u64::MAX));
    assert!(slots.next().is_none());
    assert_eq!(start.len(), 6, "a copy of an iterator keeps its own position");
    Ok(())
}

#[test]
fn reading_another_type_or_an_unbound_slot_fails() -> Outcome {
    let arguments = sample(None)?;
    let slots: Vec<_> = arguments.slots().collect();
    let narrower = slots[0].get::<u8>().unwrap_err();
    assert_eq!(narrower.to_string(), "kernel argument `input` has type void*, not u8");
    std::assert_matches!(slots[0].get::<u64>(), Err(ArgumentError::WrongType { .. }));
    assert_eq!(slots[1].get::<i32>(), Err(ArgumentError::Unbound("count".into())));
    Ok(())
}

#[test]
fn the_dump_shows_ranges_values_and_padding() -> Outcome {
    let expected = "\
        [0..=7] input: 00100000007f0000 (0x7f0000001000)\n\
        [8..=11] count: <unbound>\n\
        [12..=15] <padding>\n\
        [16..=23] scale: 9a9999999999b93f (0.1)\n\
        [24..=27] shift: 000020c0 (-2.5)\n\
        [28..=28] flag: 07 (7)\n\
        [29..=31] <padding>\n\
        [32..=39] length: ffffffffffffffff (18446744073709551615)\n";
    assert_eq!(sample(None)?.to_string(), expected);
    Ok(())
}

#[test]
fn sources_fill_only_their_own_slots() -> Outcome {
    let (x, scratch) = (Source::Buffer(Operand::X), Source::Workspace(256));
    let mut arguments =
        KernelArguments::of(&[Late::From(x), Late::Fixed(Pointer(5)), Late::From(scratch)]);
    let mut sources = Sources { workspace: 32, ..Sources::default() };
    (sources.buffers[Operand::X], sources.buffers[Operand::W]) = (16, 1);
    let mut room = [std::mem::MaybeUninit::uninit(); 32];
    assert_eq!(
        *arguments.bind_copy(&sources, &mut room)?,
        [16_u64, 5, 288].map(u64::to_le_bytes).concat()
    );
    arguments.append_unbound::<u64>("last")?;
    assert_eq!(
        arguments.bind_copy(&sources, &mut room),
        Err(ArgumentError::Unbound("last".into()))
    );
    Ok(())
}
