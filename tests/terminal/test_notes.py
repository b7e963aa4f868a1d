import logging
import sys
from pathlib import Path

from stretto.terminal.notes import show_notes
from stretto.terminal.wrapping import wrap

PATH = Path("my recordings/the second take/metadata.csv")
TEXT = f"A clip's line in {PATH} is odd: try 'stretto prepare' or resume with --set train.loaders=4, which isn't slow."


def test_wrapping_keeps_every_word_and_breaks_no_path_or_command():
    for width in range(20, 100):
        lines = wrap(TEXT, width=width, whole=[str(PATH)]).split("\n")
        assert " ".join(lines).split() == TEXT.split()
        assert all(len(line) <= width or line.strip() == str(PATH) or width < 26 for line in lines)
        for piece in (str(PATH), "'stretto prepare'", "--set train.loaders=4"):
            assert any(piece in line for line in lines)


def test_a_command_on_its_own_line_stays_whole():
    command = "  stretto doctor " + "long/" * 20 + " --config run/config.toml"
    assert wrap(command) == command


def test_a_terminal_gets_wrapped_lines_and_a_log_file_whole_ones(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    for terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=terminal: answer)
        with show_notes(logging.INFO):
            logging.getLogger("stretto.test").warning("There is nothing in %s today.", PATH)
        gap = "\n  " if terminal else " "
        assert capsys.readouterr().err == f"warning: There is nothing in{gap}{PATH} today.\n"
