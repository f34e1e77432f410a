"""The check of the layers can fail."""

import runpy

import pytest
from conftest import TOP

faults = runpy.run_path(str(TOP / "scripts/check_layers.py"))["faults"]


@pytest.mark.parametrize(
    ("text", "is_sound"),
    [
        ("use crate::low::{a::{B, C}, D};\nuse super::sibling;", True),
        ("use crate::high::A;", False),
        ("use crate::{\n    low::{A, B},\n    high::C,\n};", False),
        ("fn f() { crate::high::g() }", False),
        ("use crate::FromTheRoot;", False),
        ("use super::super::high::A;", False),
    ],
)
def test_a_folder_may_use_only_those_below_it(tmp_path, text, is_sound):
    (tmp_path / "middle").mkdir()
    (tmp_path / "middle/file.rs").write_text(text)
    assert (list(faults(tmp_path, ["high", "middle", "low"])) == []) == is_sound
