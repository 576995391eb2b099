//! The GPU backend against a mock of the HIP runtime.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::time::Duration;

use super::cuda::compatible_archs;
use super::mock::{Mock, with_mock};
use crate::backend::Stream;
use crate::backend::testing::{call, launch, words};
use crate::{Error, Result};

#[test]
fn a_gpu_reports_its_name_architecture_and_units() {
    with_mock(|device, _| {
        assert_eq!(device.to_string(), "gpu:1 (Mock MI300, gfx942)");
        assert_eq!(device.properties().units, Some(101));
        assert_eq!(device.driver(), Some("HIP 6.3.42134"));
        Ok(())
    });
}

#[test]
#[cfg(feature = "builtin")]
fn a_gpu_without_code_of_its_own_takes_that_of_its_generic_target() {
    use crate::{Dispatcher, Registry, Settings, Target};

    with_mock(|device, _| {
        let emulated = Registry::builtin().target("gfx942", true).unwrap().clone();
        let open = |names: &[&str]| {
            let mut registry = Registry::default();
            for name in names {
                let mut arch = emulated.arch.clone();
                arch.name = name.to_string();
                let codeless = [emulated.instances[0].instance.clone()];
                registry = registry.merge(Target::declared(arch, false, codeless).into())?;
            }
            Dispatcher::with_settings(device.clone(), registry, Settings::default())
        };
        assert_eq!(open(&["gfx9-4-generic", "gfx942"])?.target().name(), "gfx942");
        std::assert_matches!(open(&["gfx9-generic"]), Err(Error::NoTarget { .. }));

        let generic = open(&["gfx11-generic", "gfx9-4-generic"])?;
        let (compiled, main) = (&generic.target().instances[0], launch("", [1, 1], 1));
        let error = generic.module(compiled, &main).err().unwrap().to_string();
        let advice = "gfx9-4-generic needs ROCm 6.4 or later, and the driver is HIP 6.3.42134";
        assert!(error.contains(advice), "{error}");
        Ok(())
    });
}

#[test]
fn memory_starts_as_zeros_and_is_copied_by_slices() {
    with_mock(|device, _| {
        let buffer = device.allocate(6)?;
        buffer.slice(1, 2)?.upload(&[1, 2])?;
        buffer.slice(4, 1)?.fill(9)?;
        buffer.slice(5, 1)?.copy_from(&buffer.slice(2, 1)?)?;
        assert_eq!(buffer.to_vec()?, [0, 1, 2, 0, 9, 2]);
        let error = device.allocate(1 << 40).unwrap_err();
        assert_eq!(error.to_string(), "hipMalloc failed with error 2: out of memory");
        Ok(())
    });
}

#[test]
fn a_launch_passes_its_geometry_and_arguments() {
    with_mock(|device, mock| {
        let module = mock.load(device, "probe")?;
        let (output, stream) = (device.allocate(32)?, device.create_stream()?);
        device.launch(&call(&module, &launch("probe", [7, 3], 256), &output), Some(&stream))?;
        stream.synchronize()?;
        assert_eq!(words(&output), [1, 7, 3, 1, 256, 1, 1, 1024]);

        let error = mock.load(device, "no_such_kernel").err().unwrap().to_string();
        assert!(error.contains("hipModuleGetFunction failed with error 500"), "{error}");
        Ok(())
    });
}

#[test]
fn a_recording_runs_only_when_replayed_and_is_timed_by_events() {
    with_mock(|device, mock| {
        let module = mock.load(device, "probe")?;
        let output = device.allocate(32)?;
        let (good, bad) = (launch("probe", [1, 1], 64), launch("probe", [0, 1], 64));

        let refused = device.record(vec![call(&module, &bad, &output)]).err();
        std::assert_matches!(refused, Some(Error::Driver { call: "hipModuleLaunchKernel", .. }));

        let mut replay = device.record([&good; 2].map(|l| call(&module, l, &output)).into())?;
        assert_eq!(words(&output)[0], 0);
        assert_eq!(replay(3)?, Duration::from_millis(3));
        assert_eq!(words(&output)[0], 6);
        Ok(())
    });
}

#[test]
#[cfg(feature = "builtin")]
fn launching_a_plan_or_a_graph_allocates_nothing() {
    use crate::graph::{Convolution, Graph, Tensor};
    use crate::{Buffer, DType};

    with_mock(|device, _| {
        let dispatcher = super::mock::dispatcher(device)?;
        let mut graph = Graph::new("split", DType::Fp16);
        graph.layout = Some(crate::Layout::Nhwc);
        let [dy, x] = ["dy", "x"].map(|name| graph.tensor(Tensor::new(name, &[8, 8, 64, 64])));
        let dw = graph.conv_wgrad(dy, x, Convolution::default());
        graph[dw].is_output = true;
        let (built, stream) = (graph.build(&dispatcher)?, device.create_stream()?);
        assert!(built.plan().launches().len() > 1);

        // SAFETY: the mock's kernels follow no pointer.
        let buffers = [1, 2, 3, 4].map(|at| unsafe { Buffer::from_raw(device, at << 32, 1 << 32) });
        let pack = (1..).zip(&buffers).collect();
        let counted = allocation_counter::measure(|| {
            let bindings = built.bindings(&pack).unwrap().workspace(&buffers[3]);
            built.plan().launch(bindings.alpha(2.0)).unwrap();
            built.execute(&pack, &buffers[3], Some(&stream)).unwrap();
        });
        assert_eq!(counted.count_total, 0);
        Ok(())
    });
}

#[test]
fn a_callers_stream_copies_launches_and_times_without_waiting_for_the_device() {
    with_mock(|device, mock| {
        let (module, probe) = (mock.load(device, "probe")?, launch("probe", [1, 1], 64));
        let (owner, other) = (device.create_stream()?, device.create_stream()?);
        // SAFETY: the stream is this device's, and `owner` is dropped later.
        let stream = unsafe { Stream::from_raw(device, owner.as_raw()) };
        let (first, second, mut runs) = (device.allocate(32)?, device.allocate(32)?, [0xff]);
        let waits = (mock.device_waits)();

        stream.fill(&first, 100)?;
        stream.upload(&first, &[5])?;
        let time = stream.time(|| device.launch(&call(&module, &probe, &first), Some(&stream)))?;
        stream.copy(&second, &first)?;
        other.download(&second, &mut runs)?;
        assert_eq!(runs, [0], "the copy is still queued");
        stream.download(&second, &mut runs)?;
        assert_eq!((runs, time), ([6], Duration::from_micros(500)));
        assert_eq!((mock.device_waits)(), waits);

        stream.time(|| {
            assert_eq!(mock.current_device(), 0, "the caller's code runs on the caller's GPU");
            Ok(())
        })?;

        let foreign = mock.open()?.create_stream()?.fill(&first, 0);
        std::assert_matches!(foreign, Err(Error::Binding(_)));
        Ok(())
    });
}

/// Makes every call of the table but `hipGetErrorString`.
fn use_everything(mock: &Mock) -> Result<()> {
    let device = &mock.open()?;
    let (module, probe) = (mock.load(device, "probe")?, launch("probe", [1, 1], 64));
    let (buffer, stream) = (device.upload(&[0; 64])?, device.create_stream()?);
    stream.time(|| device.launch(&call(&module, &probe, &buffer), Some(&stream)))?;
    device.record(vec![call(&module, &probe, &buffer)])?(2)?;
    stream.copy(&buffer.slice(32, 32)?, &buffer.slice(0, 32)?)?;
    assert!(!stream.is_capturing()?);
    assert_eq!(buffer.to_vec()?[32], 3);
    Ok(())
}

#[test]
fn whichever_call_fails_is_named_and_nothing_leaks() {
    // The driver calls that fail only when the GPU is lost, and with it all that it held.
    const FATAL: [&str; 4] = [
        "hipGetDevice",
        "hipSetDevice",
        "hipDeviceSynchronize",
        "hipThreadExchangeStreamCaptureMode",
    ];
    let Some(mock) = Mock::new() else { return };
    let mut reported = BTreeSet::new();
    for nth in 1.. {
        let before = (mock.live_objects)();
        mock.change_image();
        (mock.fail_call)(nth);
        let result = use_everything(&mock);
        let failed = (mock.fail_call)(0);
        if failed.is_null() {
            result.unwrap();
            break;
        }
        // SAFETY: the mock returns the static name of a function.
        let failed = unsafe { CStr::from_ptr(failed) }.to_str().unwrap();
        let releases = ["Free", "Destroy"].iter().any(|verb| failed.ends_with(verb));
        match result {
            Ok(()) => assert!(releases || FATAL.contains(&failed), "{failed} went unnoticed"),
            Err(error) => {
                assert!(error.to_string().contains(&format!("{failed} failed with error 999")));
                reported.insert(failed);
            }
        }
        if FATAL.contains(&failed) {
            // SAFETY: the call takes no pointer.
            unsafe { (mock.api.hipSetDevice)(0) };
        } else {
            assert_eq!(((mock.live_objects)(), mock.current_device()), (before, 0), "{failed}");
        }
    }
    assert_eq!(reported.len(), 25, "{reported:?}");
}

#[test]
fn a_cubin_runs_on_later_minor_versions_only() {
    assert_eq!(compatible_archs(9, 0), ["sm_90a", "sm_90"]);
    assert_eq!(compatible_archs(8, 2), ["sm_82", "sm_81", "sm_80"]);
    assert_eq!(compatible_archs(12, 1), ["sm_121", "sm_121a", "sm_120"]);
}
