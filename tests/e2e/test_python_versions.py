"""Frames on each CPython, and the probe's offsets against that version's own headers."""

import os
import shutil
import subprocess

import pytest

from support.jobs import PYTHONS
from support.node import run_node
from support.paths import CHECKOUT
from support.scenes import assert_steps, finding, play, scene

MINORS = range(8, 15)
HEADERS = """
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#include "bpf/python_layout.h"
#define V PY_MINOR_VERSION
#if V >= 9
#include <internal/pycore_interp.h>
#endif
#if V >= 14
#include <internal/pycore_interpframe_structs.h>
#elif V >= 11
#include <internal/pycore_frame.h>
#endif
#define SAME(ours, theirs) if ((ours) != (theirs)) printf("%s is %zu\\n", #ours, (size_t)(theirs))
#define AT(field, type, member) SAME(layout->field, offsetof(type, member))
int main(void) {
    const struct python_layout *layout = &python_layouts[V < 9 ? 0 : V - 9];
    SAME(STATE_INTERPRETER_AT, offsetof(PyThreadState, interp));
    SAME(TYPE_SIZE_AT, offsetof(PyTypeObject, tp_basicsize));
    SAME(TYPE_NEXT_AT, offsetof(PyTypeObject, tp_iternext));
#if V < 14
    SAME(DICT_VERSION_AT, offsetof(PyDictObject, ma_version_tag));
#endif
    SAME(STRING_STATE_AT, offsetof(PyASCIIObject, state));
    SAME(BYTES_DATA_AT, offsetof(PyBytesObject, ob_sval));
    SAME(layout->ascii_text, sizeof(PyASCIIObject));
    SAME(layout->wide_text, sizeof(PyCompactUnicodeObject));
    AT(thread_id, PyThreadState, thread_id);
    AT(file, PyCodeObject, co_filename);
    AT(name, PyCodeObject, co_name);
    AT(first_line, PyCodeObject, co_firstlineno);
#if V >= 9
    AT(collecting, PyInterpreterState, gc.collecting);
#endif
#if V >= 10
    AT(line_table, PyCodeObject, co_linetable);
#else
    AT(line_table, PyCodeObject, co_lnotab);
#endif
#if V <= 10
    SAME(layout->code_size, sizeof(PyCodeObject));
    SAME(layout->frame_size, sizeof(PyFrameObject));
    AT(frame, PyThreadState, frame);
    AT(previous, PyFrameObject, f_back);
    AT(code, PyFrameObject, f_code);
    AT(instruction, PyFrameObject, f_lasti);
    AT(globals, PyFrameObject, f_globals);
    AT(locals, PyFrameObject, f_locals);
    AT(variables, PyFrameObject, f_localsplus);
    SAME(OLD_FRAME_STACK_AT, offsetof(PyFrameObject, f_valuestack));
#else
    AT(globals, _PyInterpreterFrame, f_globals);
    AT(locals, _PyInterpreterFrame, f_locals);
    AT(variables, _PyInterpreterFrame, localsplus);
    SAME(layout->first_line + 4, offsetof(PyCodeObject, co_nlocalsplus));
    AT(code_size, PyCodeObject, co_code_adaptive);
    AT(previous, _PyInterpreterFrame, previous);
#endif
#if V == 11 || V == 12
    AT(frame, PyThreadState, cframe);
    AT(nested_frame, _PyCFrame, current_frame);
    AT(code, _PyInterpreterFrame, f_code);
    AT(instruction, _PyInterpreterFrame, prev_instr);
#elif V >= 13
    AT(frame, PyThreadState, current_frame);
    AT(code, _PyInterpreterFrame, f_executable);
    AT(instruction, _PyInterpreterFrame, instr_ptr);
#endif
    puts("checked");
}
"""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with run_node(tmp_path_factory.mktemp("node")) as node:
        node.root.set_cpu_weight(100)
        yield node


def line_of(text, file="own_time.py"):
    lines = (CHECKOUT / "tests/scenes" / file).read_text().splitlines()
    return 1 + next(number for number, line in enumerate(lines) if text in line)


@pytest.mark.parametrize("minor", MINORS)
def test_the_offsets_are_those_of_the_headers(minor, tmp_path):
    include = PYTHONS / f"3.{minor}/include/python3.{minor}"
    command = ["cc", "-xc", "-", "-o", tmp_path / "check", f"-I{include}", f"-I{include}/internal"]
    subprocess.run([*command, f"-I{CHECKOUT}"], input=HEADERS, text=True, check=True)

    assert subprocess.check_output(tmp_path / "check", text=True) == "checked\n"


@pytest.mark.parametrize("minor", MINORS)
def test_a_wait_has_its_functions_and_lines(node, minor):
    _, report = play(node, scene("own_time.deep", python=PYTHONS / f"3.{minor}/bin/python"))

    sleeps = line_of("steps(int(count), lambda")
    frames = [(f["function"], f["line"]) for f in finding(report, "sleeping")["stack"]]
    assert frames[-1] == ("<module>", line_of("play(globals())"))
    assert frames[:4] == [
        ("<lambda>", sleeps),
        ("steps", line_of("            lose()")),
        ("sleeps", sleeps),
        ("descend", line_of("return descend(")),
    ]


@pytest.mark.alone
@pytest.mark.parametrize("minor", MINORS)
@pytest.mark.parametrize("shape", ["sleeps", "in_the_module"])
def test_steps_are_found(node, minor, shape):
    began, report = play(node, scene(f"steps.{shape}", python=PYTHONS / f"3.{minor}/bin/python"))

    assert_steps(report, began)
    assert f"3.{minor}" in report["replicas"][0]["python"]


@pytest.mark.parametrize("minor", [9, 10, 14])
@pytest.mark.parametrize(("above", "line", "place"), [(900, 902, ":902"), (6000, 0, "")])
def test_a_very_long_body_has_its_line_or_none(node, tmp_path, minor, above, line, place):
    script = tmp_path / "long.py"
    script.write_text("import time\n" + "x = 1\n" * above + "time.sleep(1.5)\nprint({})")
    _, report = play(node, [PYTHONS / f"3.{minor}/bin/python", script])

    sleeping = finding(report, "sleeping")
    assert sleeping["stack"][0]["line"] == line
    assert f"<module> (long.py{place})" in sleeping["summary"]


@pytest.mark.alone
@pytest.mark.parametrize("minor", [9, 14])
@pytest.mark.parametrize(("name", "kind"), [("gil", "gil_contention"), ("garbage", "python_gc")])
def test_the_lock_and_the_collector_are_found(node, minor, name, kind):
    _, report = play(node, scene(f"own_time.{name}", python=PYTHONS / f"3.{minor}/bin/python"))

    assert report["findings"][0]["kind"] == kind


def test_names_stay_text_and_no_folder_is_exported(node, tmp_path):
    folder = tmp_path / "h\u00f6me-of-\u5f20"
    folder.mkdir()
    script = folder / "tr\u00e4in;@\x1b[31m<b>.py"
    script.write_text("import time\ndef \u7b49\u5f85(): time.sleep(1.5)\n\u7b49\u5f85()\nprint({})")
    _, report = play(node, [shutil.which("python3", path=os.defpath), script])

    innermost = finding(report, "sleeping")["stack"][0]
    assert (innermost["function"], innermost["file"]) == ("\u7b49\u5f85", "tr\u00e4in???[31m<b>.py")
    assert "me-of-" not in "".join(file.read_text() for file in node.agent.store.glob("*.jsonl"))
