"""One file of each kind that the program is made of, built again somewhere else."""

import shutil

from e2e.artefacts import ELSEWHERE, make, with_build_paths
from support.paths import BUILD, CHECKOUT, RUNPROBE

SAMPLES = ["gen/bpf/cgroups.skel.h", "obj/proto/trace.pb-c.o", "obj/exporter/otlp/encode_span.o"]


def test_another_checkout_and_build_folder_give_the_same_bytes(tmp_path):
    copy, link, build = tmp_path / "a copy", tmp_path / "link", tmp_path / "out"
    for name in ("bpf", "exporter", "mapping", "proto"):
        shutil.copytree(CHECKOUT / name, copy / name)
    (copy / "tests").mkdir()
    for name in ("Makefile", "tests/targets.mk"):
        shutil.copy(CHECKOUT / name, copy / name)
    link.symlink_to(copy)
    options = ELSEWHERE | {"env": ELSEWHERE["env"] | {"PWD": str(link)}}

    make(link, f"BUILD={build}", *(build / name for name in SAMPLES), **options)

    assert [n for n in SAMPLES if (build / n).read_bytes() != (BUILD / n).read_bytes()] == []


def test_the_program_and_its_probes_name_no_folder_of_this_machine():
    probes = [*BUILD.glob("gen/bpf/*.bpf.o")]
    assert probes
    assert with_build_paths(RUNPROBE, *probes) == []
