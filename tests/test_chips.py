import pytest
from helpers import DATA, text_of

import inspector
from inspector.ir.element_types import ELEMENT_TYPES
from inspector.session.chips import load_chip
from inspector.session.document import Document, LoadOptions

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


@pytest.mark.parametrize("element", ["f64", "c64", "s32", "f4e2m1fn"])
def test_a_peak_without_a_source_is_unknown(element):
    assert load_chip("h100").flops_per_second(ELEMENT_TYPES[element]) is None


def test_every_key_of_version_1_is_read():
    chip = load_chip(DATA / "chip-version-1.toml")
    assert (chip.name, chip.memory_bytes, chip.memory_bytes_per_second) == ("example", 32 << 30, 1e12)
    assert (chip.interconnect, chip.links, chip.links_gb_per_second) == ("direct", 3, 300)
    assert (chip.chips_per_node, chip.network_gb_per_second) == (4, 12.5)
    assert list(chip.teraflops.values()) == [20, 100, 200, 400, 500, 10, 800, 1000]


def test_a_file_keeps_what_it_does_not_override(saved):
    chip = load_chip(saved('version = 1\nbase = "h100"\nteraflops.bf16 = 700', "capped.toml"))
    assert (chip.name, chip.teraflops["bf16"], chip.teraflops["fp8"], chip.memory_gib) == ("capped", 700, 1979, 80)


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
        ({"module_0001.f.sm_8.0_gpu_after_optimizations.txt": MODULE}, "a100"),
        ({"module_0001.f.gfx942_gpu_after_optimizations.txt": MODULE}, "mi300x"),
        ({"module_0001.f.sm_8.6_gpu_after_optimizations.txt": MODULE}, None),
        ({"module_0002.g.sm_8.0_gpu_after_optimizations.txt": MODULE}, None),
        ({f"module_0001.f.sm_{n}.0_gpu_after_optimizations.txt": MODULE for n in (8, 9)}, None),
    ],
)
def test_a_dump_folder_names_its_chip(saved, siblings, name):
    for file, text in siblings.items():
        saved(text, file)
    chip = Document(inspector.load(saved(MODULE, "module_0001.f.before_optimizations.txt"))).chip
    assert (chip and chip.name) == name


def test_a_hint_that_fits_two_chips_takes_the_faster_and_yields_to_the_user(saved):
    module = inspector.load(saved(MODULE, "module_0001.f.sm_9.0a_gpu_after_optimizations.txt"))
    assert "h200 is assumed; its bound holds for h100 too, which has less memory" in Document(module).chip.note
    assert Document(module, LoadOptions(chip=load_chip("a100"))).chip.name == "a100"
