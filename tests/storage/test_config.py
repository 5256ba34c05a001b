import pytest

from deap_metric.errors import InputError
from deap_metric.storage.config import MAX_BYTES, format_config, read_config

KEYS = {"compare": ["generations", "max-time", "target"], "fit": ["generations", "genome"]}


@pytest.fixture
def read(tmp_path):
    def read(content, command="compare"):
        path = tmp_path / "study.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_config(path, command, KEYS)

    return read


def test_a_commands_table_overrides_the_top_for_that_command_only(read):
    text = "generations = 5\n[fit]\ngenerations = 9\n"
    assert read(text, "compare") == {"generations": 5}
    assert read(text, "fit") == {"generations": 9}


def test_underscores_a_byte_order_mark_and_windows_line_ends_are_accepted(read):
    assert read("\ufeffmax_time = 2\r\n") == {"max-time": 2}


def test_written_options_are_read_back_without_the_unset_ones(read):
    options = {"target": 'a "b"\\c\n', "generations": 3}
    assert read(format_config({**options, "max-time": None})) == options


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("generatons = 5", 'unknown key "generatons". Did you mean "generations"'),
        ("Target = 'a'", 'Did you mean "target"'),
        ("[fit]\ngnome = 'full'", r'\[fit\]: unknown key "gnome". Did you mean "genome"'),
        ("[search]\ngenerations = 5", r"unknown table \[search\]"),
        ("max_time = 1\nmax-time = 2", "set twice"),
        ("generations = 5\ntarget = class", "not valid TOML.*line 2"),
        ("version = 2", "version 1, not 2"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="nested"),
        pytest.param("target = 'é'".encode("utf-16"), "not UTF-8", id="utf-16"),
        pytest.param(b"#" * (MAX_BYTES + 1), "over 4 MB", id="oversized"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"study.toml.*{message}"):
        read(content)


@pytest.mark.parametrize("part", ["a", '"a"', "1", "'#'"])
def test_a_long_dotted_key_is_refused_before_it_is_parsed(read, part):
    with pytest.raises(InputError, match="over 1,000 keys"):
        read(".".join([part] * 20_000) + " = 1")


@pytest.mark.parametrize("quote", ['"', "'", '"""', "'''"])
def test_dots_in_text_and_comments_are_no_keys(read, quote):
    name = "a.b=" * 2_000
    assert read(f"# it's {name}\ntarget = {quote}{name}{quote}") == {"target": name}
