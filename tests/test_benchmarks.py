"""The benchmarks take too long to run here, so this only checks that they match the library's names."""

import ast
from pkgutil import resolve_name

import pytest
from support import ROOT


@pytest.mark.parametrize("script", sorted((ROOT / "benchmarks").glob("*.py")), ids=lambda path: path.name)
def test_all_that_a_benchmark_imports_from_archfront_exists(script):
    for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "archfront":
            for name in node.names:
                assert resolve_name(f"{node.module}.{name.name}") is not None
