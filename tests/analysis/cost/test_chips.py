import pytest
from building_profiles import Plane, program, space_with
from helpers import DATA, text_of

import inspector
from inspector.api.arguments import document_of
from inspector.chips.chip_files import load_chip
from inspector.ir.element_types import ELEMENT_TYPES
from inspector.session.document import LoadOptions

MODULE = text_of("ROOT p = f32[] parameter(0)")


@pytest.mark.parametrize(
    ("chip", "element", "precision", "teraflops"),
    [
        ("h100", "bf16", "highest", 989),
        ("h100", "f16", "default", 989),
        ("h100", "f32", "default", 494.5),
        ("h100", "f32", "high", 494.5),
        ("h100", "f32", "highest", 67),
        ("h100", "f32", "dot_f32_f32_f32", 67),
        ("h100", "f32", "dot_bf16_bf16_f32_x6", 989 / 6),
        ("h100", "f32", "dot_tf32_tf32_f32_x3", 494.5 / 3),
        ("h100", "f32", "dot_any_f8_any_f8_f32_fast_accum", 1979),
        ("h100", "f8e4m3fn", "default", 1979),
        ("a100", "f8e4m3fn", "default", 312),
        ("h100", "f64", "default", 67),
        ("gb300", "f4e2m1fn", "default", 15000),
        ("tpu-v6e", "s4", "default", 3680),
        ("a100", "s8", "default", 624),
        ("mi355x", "f32", "default", 157.3),
        ("tpu-v5e", "f32", "default", 197),
        ("tpu-v5e", "f32", "high", 197 / 3),
        ("V5E", "f32", "highest", 197 / 6),
        ("tpu-v7x", "bf16", "default", 2307 / 2),
    ],
)
def test_peak_by_operand_type_and_precision(chip, element, precision, teraflops):
    assert load_chip(chip).flops_per_second(ELEMENT_TYPES[element], precision) == pytest.approx(teraflops * 1e12)


@pytest.mark.parametrize("element", ["c64", "s32", "f4e2m1fn"])
def test_a_peak_without_a_source_is_unknown(element):
    assert load_chip("h100").flops_per_second(ELEMENT_TYPES[element]) is None


def test_every_key_of_version_1_is_read():
    chip = load_chip(DATA / "chip-version-1.toml")
    assert (chip.name, chip.memory_bytes, chip.memory_bytes_per_second) == ("example", 32 << 30, 1e12)
    assert (chip.interconnect, chip.links, chip.links_gb_per_second) == ("direct", 3, 300)
    assert (chip.chips_per_node, chip.network_gb_per_second) == (4, 12.5)
    assert list(chip.teraflops.values()) == [10, 20, 100, 200, 400, 500, 800, 1000]


def test_a_file_keeps_what_it_does_not_override(saved):
    chip = load_chip(saved('version = 1\nbase = "h100"\nteraflops.bf16 = 700', "capped.toml"))
    assert (chip.name, chip.teraflops["bf16"], chip.teraflops["fp8"], chip.memory_gib) == ("capped", 700, 1979, 79.1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("memory_gib = 1", "there is no version"),
        ("version = 2", "toml:1, its version is 2"),
        ("version = true", "toml:1, its version is True"),
        ("version = 1", "there is no peak"),
        ("version = 1\n# memory_gb = 1\nmemory_gb = 1", "toml:3, there is no key memory_gb; did you mean memory_gib"),
        ("version = 1\n[teraflops]\nbf61 = 1", "toml:3, there is no key teraflops.bf61"),
        ("version = 1\nteraflops = 3", "toml:2, teraflops must be a table"),
        ("version = 1\nteraflops.bf16 = nan", "toml:2, teraflops.bf16 must be a number above 0"),
        ("version = 1\nmemory_gib = 0", "toml:2, memory_gib must be a number above 0"),
        ("version = 1\nmemory_gib = '80'", "toml:2, memory_gib must be a number"),
        ("version = 1\nlinks = 1.5", "toml:2, links must be a whole number"),
        ("version = 1\ninterconnect = []", "toml:2, interconnect must be one of torus"),
        ("version = 1\nname = 3", "toml:2, name must be text"),
        ("version = 1\nbase = 'h1000'", "toml:2, there is no chip h1000"),
        ("version = 1\nlinks", r"at end of document|line 2"),
        (b"\xff\xfe", "not UTF-8"),
    ],
)
def test_a_bad_file_gets_a_located_error(saved, text, message):
    with pytest.raises(inspector.HloError, match=message):
        load_chip(saved(text, "chip.toml"))


@pytest.mark.parametrize(("given", "message"), [("h1000", "choose from tpu-v4"), ("none.toml", "cannot read the chip")])
def test_an_unknown_chip(given, message):
    with pytest.raises(inspector.HloError, match=message):
        load_chip(given)


@pytest.mark.parametrize(
    ("siblings", "name"),
    [
        ({"module_0001.f.target_arguments.txt": 'version: TPU_VERSION_VIPERFISH\n variant: "lite"'}, "tpu-v5e"),
        ({"module_0001.f.target_arguments.txt": 'version: TPU_VERSION_VIPERFISH\n variant: ""'}, "tpu-v5p"),
        ({"module_0001.f.target_arguments.txt": "version: TPU_VERSION_NEWFISH"}, None),
        ({"module_0001.f.sm_8.0_gpu_after_optimizations.txt": MODULE}, "a100-40gb or a100"),
        ({"module_0001.f.gfx942_gpu_after_optimizations.txt": MODULE}, "mi300x"),
        ({"module_0001.f.sm_8.6_gpu_after_optimizations.txt": MODULE}, None),
        ({"module_0002.g.sm_8.0_gpu_after_optimizations.txt": MODULE}, None),
        ({f"module_0001.f.sm_{n}.0_gpu_after_optimizations.txt": MODULE for n in (8, 9)}, None),
    ],
)
def test_a_dump_folder_names_its_chip(saved, siblings, name):
    for file, text in siblings.items():
        saved(text, file)
    chip = document_of(inspector.load(saved(MODULE, "module_0001.f.before_optimizations.txt"))).chip
    assert (chip and chip.name) == name


def test_a_hint_that_fits_two_chips_takes_the_faster_and_the_smaller_and_yields_to_the_user(saved):
    module = inspector.load(saved(MODULE, "module_0001.f.sm_9.0a_gpu_after_optimizations.txt"))
    cost = document_of(module).cost
    assert (cost.chip.name, cost.chip.memory_gb_per_second, cost.chip.memory_gib) == ("h100 or h200", 4800, 79.1)
    assert "h100 or h200 is assumed" in cost.caveats[0]
    assert document_of(module).with_options(LoadOptions(chip=load_chip("a100"))).chip.name == "a100"


def gpu_config(name, major, minor, cores, gib, gb_per_second, rates=""):
    return f"""gpu_device_info {{
      core_count: {cores}
      memory_bandwidth: {gb_per_second * 10**9}
      device_memory_size: {int(gib * 2**30)}
      cuda_compute_capability {{ major: {major} {f"minor: {minor}" if minor else ""} }}
      {rates}
    }}
    dnn_version_info {{ major: 8 minor: 9 }}
    device_description_str: "{name}"
    """


def dumped(saved, files, text=MODULE, stage="before_optimizations", chip=None):
    for ending, content in files.items():
        saved(content, f"module_0001.f.{ending}")
    return document_of(inspector.load(saved(text, f"module_0001.f.{stage}.txt"))).with_options(LoadOptions(chip=chip))


@pytest.mark.parametrize(
    ("described", "name"),
    [
        (("NVIDIA H100 80GB HBM3", 9, 0, 132, 79.2, 3352), "h100"),
        (("NVIDIA H200", 9, 0, 132, 141, 4800), "h200"),
        (("NVIDIA A100-SXM4-40GB", 8, 0, 108, 39.5, 1555), "a100-40gb"),
        (("NVIDIA GB200", 10, 0, 152, 184, 7928), "gb200"),
        (("NVIDIA B300 SXM6 AC", 10, 3, 148, 267, 7936), "b300"),
        (("NVIDIA Graphics Device", 10, 0, 148, 178, 7672), "b200"),
        (("NVIDIA A100 80GB PCIe", 8, 0, 108, 79.2, 1935), "NVIDIA A100 80GB PCIe"),
        (("NVIDIA GH200 480GB", 9, 0, 132, 95, 4022), "NVIDIA GH200 480GB"),
        (("NVIDIA H100 80GB HBM3 MIG 1g.10gb", 9, 0, 16, 9.75, 419), "NVIDIA H100 80GB HBM3 MIG 1g.10gb"),
    ],
)
def test_a_dump_describes_its_gpu(saved, described, name):
    chip = dumped(saved, {"gpu_target_config.pbtxt": gpu_config(*described)}).chip
    assert (chip.name, chip.memory_gib, chip.memory_gb_per_second) == (name, pytest.approx(described[4]), described[5])
    assert not chip.caveat


def test_a_gpu_that_is_not_shipped_has_its_own_peaks(saved):
    def unit(name, key, clock, units, operations):
        value = f"value {{ clock_rate_ghz: {clock} units_per_core: {units} ops_per_clock: {operations} }}"
        return f"{name}_unit_description {{ rate_infos {{ key: {key} {value} }} }}"

    rates = unit("scalar", 11, 1.755, 128, 1) + unit("matrix", 16, 1.62162, 4, 512)
    config = gpu_config("NVIDIA H100 PCIe", 9, 0, 114, 79.1, 2039, rates)
    chip = dumped(saved, {"gpu_target_config.pbtxt": config}).chip
    assert dict(chip.teraflops) == pytest.approx({"f32": 51.2, "bf16": 757}, rel=1e-3)
    assert chip.links_gb_per_second is None


@pytest.mark.parametrize("config", ["", "core_count: {{", gpu_config("NVIDIA H200", 9, 0, 132, 141, 4800)])
def test_a_description_that_is_damaged_or_of_another_run_is_left_out(saved, config):
    document = dumped(saved, {"gpu_target_config.pbtxt": config}, stage="sm_8.0_gpu_after_optimizations")
    assert document.chip.name == "a100-40gb or a100"


def all_reduce(devices, group):
    """Each device sends about a gigabyte."""
    groups = f"replica_groups=[{devices // group},{group}]<=[{devices}], use_global_device_ids=true"
    size = 125_000_000 * group // (group - 1)
    body = f"x = f32[{size}] parameter(0)  y = f32[{size}] all-reduce(x), channel_id=1, {groups}, to_apply=sum"
    return text_of(body, f"num_partitions={devices}")


@pytest.mark.parametrize(
    ("order", "gb_per_second"),
    [
        (range(16), 450),
        ([device for low in range(8) for device in (low, low + 8)], 50),
        ([*range(7), 8, 7, *range(9, 16)], 50),
        ([0] * 16, 450),
        ([0, 8], 450),
    ],
)
def test_network_time_follows_the_device_assignment(saved, order, gb_per_second):
    config = "".join(f"computation_devices {{ replica_device_ids: {device} }}" for device in order)
    cost = dumped(saved, {"config.pbtxt": config}, all_reduce(16, 2), chip=load_chip("h100")).cost
    assert cost.seconds.network == pytest.approx(1 / gb_per_second)


@pytest.mark.parametrize(("devices", "group"), [(64, 64), (72, 72), (128, 64), (256, 16)])
def test_a_rack_is_one_nvlink_domain(devices, group):
    cost = inspector.cost(inspector.parse(all_reduce(devices, group)), chip="gb200")
    assert cost.seconds.network == pytest.approx(1 / 900)


@pytest.mark.parametrize(
    ("wrap", "chip", "gb_per_second"),
    [("", None, 100), ("x: true", None, 150), ("x: true y: true", None, 200), ("", "v6e", 400)],
)
def test_a_slice_without_wraparound_has_fewer_links(saved, wrap, chip, gb_per_second):
    arguments = f"""version: TPU_VERSION_VIPERFISH variant: "lite"
        chips_per_host_bounds {{ x: 2 y: 2 z: 1 }} host_bounds {{ x: 2 y: 4 z: 1 }} wrap {{ {wrap} }}"""
    document = dumped(saved, {"target_arguments.txt": arguments}, all_reduce(32, 32), chip=chip and load_chip(chip))
    assert document.index.target.slice_shape == (4, 8, 1)
    assert document.cost.seconds.network == pytest.approx(1 / gb_per_second)


def profile_on(saved, vendor, major, minor, cores, gib, name="", ran="product"):
    space = space_with({7: program()})
    stats = {"device_vendor": vendor, "compute_cap_major": major, "compute_cap_minor": minor, "core_count": cores}
    plane = Plane(space, "/device:GPU:0", stats | {"memory_size": int(gib * 2**30), "gpu_device_name": name})
    plane.line("Stream #1", [("gemm", 0, 40, {"program_id": 7, "hlo_module": "jit_step", "hlo_op": ran})])
    return inspector.load(saved(space.SerializeToString(), "host.xplane.pb"))


@pytest.mark.parametrize(
    ("described", "name"),
    [
        (("AMD", 9, 5, 256, 288), "mi355x"),
        (("Nvidia", 10, 3, 152, 276.6, "NVIDIA GB300"), "gb300"),
        (("Nvidia", 9, 0, 132, 139.8), "h200"),
        (("Nvidia", 9, 0, 132, 79.1, "NVIDIA H800"), None),
    ],
)
def test_a_profile_describes_its_gpu(saved, described, name):
    chip = document_of(profile_on(saved, *described)).chip
    assert (chip and chip.name) == name


@pytest.mark.parametrize(("chip", "is_flagged"), [("mi300x", False), ("h100", True), ("tpu-v5e", True)])
def test_another_chip_than_the_profiles_is_flagged(saved, chip, is_flagged):
    document = document_of(profile_on(saved, "AMD", 9, 4, 304, 192)).with_options(LoadOptions(chip=load_chip(chip)))
    for caveats in (document.cost.caveats, document.outline.caveats):
        assert any("recorded on a GPU by AMD" in caveat for caveat in caveats) == is_flagged


@pytest.mark.parametrize(("chip", "is_flagged"), [("a100", False), ("tpu-v5e", True)])
def test_a_chip_of_another_backend_is_flagged(saved, chip, is_flagged):
    document = dumped(saved, {}, stage="sm_9.0a_gpu_after_optimizations", chip=load_chip(chip))
    for caveats in (document.cost.caveats, document.outline.caveats):
        assert any("compiled for a GPU" in caveat for caveat in caveats) == is_flagged


@pytest.mark.parametrize("ran", ["product", "command_buffer", "command_buffer_1"])
def test_kernels_under_a_command_buffer_bring_up_its_flag(saved, ran):
    cost = document_of(profile_on(saved, "AMD", 9, 4, 304, 192, ran=ran)).cost
    assert any("--xla_gpu_enable_command_buffer=" in caveat for caveat in cost.caveats) == (ran != "product")
