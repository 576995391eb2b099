//! Devices and buffers, which need no instances.

use tileconv::{Buffer, Device, DeviceSpec, Dispatcher, Error, Registry, Result};

#[test]
fn device_names_parse_in_any_case_and_print_back() {
    let names = [
        ("auto", "auto"),
        ("GPU", "gpu:0"),
        ("gpu:3", "gpu:3"),
        ("host", "host:gfx942"),
        (" Host:SM_80 ", "host:sm_80"),
    ];
    for (text, printed) in names {
        assert_eq!(text.parse::<DeviceSpec>().unwrap().to_string(), printed);
    }
    for text in ["", "cpu", "gpu:", "gpu:-1", "gpu:99999999999", "host:", "auto:0"] {
        let error = text.parse::<DeviceSpec>().unwrap_err().to_string();
        assert!(error.contains("use auto, gpu, gpu:N, host or host:ARCH"), "{error}");
    }
}

#[test]
fn auto_is_the_host_exactly_when_there_is_no_gpu() -> Result<()> {
    let Err(Error::NoGpu { count, .. }) = Device::open(DeviceSpec::Gpu(u32::MAX)) else {
        panic!("a GPU with the largest index")
    };
    assert_eq!(Device::open(DeviceSpec::Auto)?.is_host(), count == 0);
    Ok(())
}

#[test]
fn a_device_without_instances_gets_the_remedy() -> Result<()> {
    let device = Device::open(DeviceSpec::Host("sm_80".into()))?;
    let error = Dispatcher::new(device, Registry::default()).unwrap_err().to_string();
    assert!(error.contains("TILECONV_ARCHS=host:sm_80"), "{error}");
    assert!(error.contains("tileconv build --arch host:sm_80"), "{error}");
    Ok(())
}

#[test]
fn slices_share_memory_and_keep_it_alive() -> Result<()> {
    let whole = Device::open(DeviceSpec::Auto)?.allocate(8)?;
    assert_eq!(whole.address() % 256, 0);
    let middle = whole.slice(2, 5)?;
    middle.fill(7)?;
    middle.slice(1, 3)?.upload(&[1, 2])?;
    assert_eq!(whole.to_vec()?, [0, 0, 7, 1, 2, 7, 7, 0]);
    assert!(whole.slice(8, 0)?.to_vec()?.is_empty());
    drop(whole);
    assert_eq!(middle.to_vec()?, [7, 1, 2, 7, 7]);
    Ok(())
}

#[test]
fn ranges_past_the_end_are_refused() -> Result<()> {
    let device = Device::open(DeviceSpec::Auto)?;
    let buffer = device.upload(&[1, 2, 3, 4])?;
    let refusals = [
        buffer.slice(5, 0).err(),
        buffer.slice(2, 3).err(),
        buffer.slice(2, u64::MAX).err(),
        buffer.slice(0, 2)?.upload(&[9; 3]).err(),
        buffer.copy_from(&device.allocate(5)?).err(),
        buffer.download(&mut [0; 5]).err(),
    ];
    assert!(refusals.iter().all(|error| matches!(error, Some(Error::OutOfBounds { .. }))));
    assert_eq!(buffer.to_vec()?, [1, 2, 3, 4]);
    assert!(device.allocate(1 << 60).is_err() && device.allocate(u64::MAX).is_err());
    Ok(())
}

#[test]
fn buffers_copy_within_a_device_only() -> Result<()> {
    let device = Device::open(DeviceSpec::Auto)?;
    let buffer = device.allocate(3)?;
    buffer.copy_from(&device.upload(&[1, 2])?)?;
    let foreign = Device::open(DeviceSpec::host())?.upload(&[9])?;
    std::assert_matches!(buffer.copy_from(&foreign), Err(Error::Binding(_)));
    assert_eq!(buffer.to_vec()?, [1, 2, 0]);
    Ok(())
}

#[test]
fn a_copy_between_overlapping_ranges_is_refused() -> Result<()> {
    let device = Device::open(DeviceSpec::Auto)?;
    let (whole, stream) = (device.upload(&[1, 2, 3, 4, 5, 6])?, device.create_stream()?);
    for (to, from) in [(0, 2), (2, 0), (1, 1)] {
        let (to, from) = (whole.slice(to, 3)?, whole.slice(from, 3)?);
        for refused in [to.copy_from(&from), stream.copy(&to, &from)] {
            std::assert_matches!(refused, Err(Error::OverlappingCopy { bytes: 3, .. }));
        }
    }
    // Only the bytes that are copied count.
    whole.copy_from(&whole.slice(3, 3)?)?;
    whole.copy_from(&whole.slice(0, 0)?)?;
    assert_eq!(whole.to_vec()?, [4, 5, 6, 4, 5, 6]);
    Ok(())
}

#[test]
fn foreign_memory_is_used_and_not_freed() -> Result<()> {
    let device = Device::open(DeviceSpec::host())?;
    let mut memory = [0_u8; 4];
    let address = memory.as_mut_ptr().expose_provenance() as u64;
    // SAFETY: `memory` outlives the buffer, and is not touched meanwhile.
    unsafe { Buffer::from_raw(&device, address, 3) }.fill(5)?;
    assert_eq!(memory, [5, 5, 5, 0]);
    Ok(())
}
