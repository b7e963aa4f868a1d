import io
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import soundfile

import stretto
from corpora import TEXTS, contents, needs_espeak, tone, write_corpus
from stretto.workbench import adding, app, checking, prompts
from stretto.workbench.folder import VoiceFolder
from studios import in_a_thread, take, wav

pytestmark = needs_espeak


@pytest.fixture
def folder(tmp_path):
    return tmp_path.resolve() / "voices"


@pytest.fixture
def client(folder):
    with in_a_thread(folder) as client:
        assert client.create().content == "Ann"
        yield client


def test_other_pages_can_neither_read_nor_drive_it(client, folder):
    strangers = [
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "audio"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
    ]
    for headers in strangers:
        assert client.request("GET", "/api/voices/Ann/state", headers=headers).status == 403
        assert client.request("POST", "/api/voices", {"name": "Bob", "language": "en"}, headers).status == 403
    assert not (folder / "Bob").exists()
    assert (
        client.request("GET", "/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}).status == 403
    )
    page = client.request("GET", "/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    assert page.status == 200 and "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    client.get("train", status=404)  # a link can start nothing


def test_names_stay_inside_the_folder(client, folder, tmp_path):
    for name in ("../out", "/tmp/out", "a/b", "a\\b", "..", ".hidden", "", "NUL", "x" * 300, "<b>", "a\0"):
        assert client.create(name).status == 400
    assert client.create().status == 409 and client.create("Bob", "no such tongue").status == 400
    assert client.ask("POST", "file", b"x", batch="1", name="../../../a|b,=c.wav") == "a_b,_c.wav"
    client.ask("POST", "file", b"x", status=400, batch="../..", name="a.wav")
    client.get("state", voice="..", status=400)
    client.get("sound", key="../../secret.wav", status=400)
    client.get("sample", folder="../..", status=400)
    assert client.request("GET", "/page/..%5Capp.py").status == 404
    assert [path.name for path in tmp_path.iterdir()] == ["voices"] and [*folder.iterdir()] == [folder / "Ann"]


@pytest.mark.parametrize("link", ["", "metadata.csv", "wavs", "wavs/c0.wav", "runs", ".studio", "lexicon.txt", None])
def test_links_and_listed_paths_that_lead_out_are_refused(client, folder, tmp_path, link):
    outside, voice = write_corpus(tmp_path / "outside"), write_corpus(folder / "Bob")
    if link is None:
        (voice / "metadata.csv").write_text(f"c1|Inside.\n{outside / 'wavs/c0.wav'}|Outside.\n")
    else:
        if (voice / link).exists():
            (voice / link).rename(tmp_path / "moved")
        (voice / link).symlink_to(outside / link if (outside / link).exists() else outside)
    before = contents(outside)
    errors = [
        client.get("clips", voice="Bob", status=400),
        client.get("sound", voice="Bob", status=400, key="wavs/c0.wav"),
        client.post("train", voice="Bob", status=400),
        client.ask("POST", "take", wav(tone(1)), "Bob", 400, text="Hello."),
    ]
    assert all("leads out" in error for error in errors) and contents(outside) == before


def test_an_upload_over_the_limit_is_refused_and_leaves_nothing(client, folder, monkeypatch):
    declared = {"Content-Length": str(app.FILE_BYTES + 1)}
    refusal = client.request("POST", "/api/voices/Ann/file?batch=1&name=a.wav", b"", declared)
    assert refusal.status == 413 and "1,000 MB" in refusal.content["error"]
    monkeypatch.setattr(app, "FILE_BYTES", 10)
    client.ask("POST", "file", iter([b"x" * 8] * 2), status=413, batch="1", name="a.wav")  # of no declared length
    assert contents(folder / "Ann/dropped") == {}


def test_a_bad_request_gets_its_reason(client):
    assert "speed" in client.post("speech", status=400, run=1, text="Hi.", speed=99)
    assert "Train it first" in client.post("speech", status=400, run=1, text="Hi.")
    assert "JSON" in client.ask("POST", "clip", b"[1]", status=400)
    assert "WAV" in client.ask("POST", "take", b"words", status=400, text="Hi.")


def test_edits_at_the_same_moment_all_count(client, folder):
    write_corpus(folder / "Bob")

    def edit(number):
        client.post("clip", voice="Bob", key=f"wavs/c{number}.wav", was=TEXTS[number], text=f"Edit {number}.")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(edit, range(8)))
    assert [clip["text"] for clip in client.get("clips", voice="Bob")["clips"]] == [f"Edit {n}." for n in range(8)]


def test_doubtful_clips_come_first_with_their_reason_and_the_room_is_judged(client, folder):
    client.record(0, 1, 2)
    good = client.get("state")["dataset"]
    assert good["room"] == {}
    for number in (3, 4, 5):
        audio, text = take(number)
        samples, rate = soundfile.read(io.BytesIO(audio))
        key = client.ask("POST", "take", wav((samples * 8).clip(-1, 1), rate), text=text)
    before = client.get("state")["dataset"]
    assert "clipped" in before["room"] and not before["checked"]
    checking.check(VoiceFolder(folder / "Ann"), "")
    dataset, report = client.get("state")["dataset"], stretto.prepare(folder / "Ann", language="en-US")
    assert dataset["checked"] and [text for _, text in dataset["advice"]] == report.advice != []
    assert dataset["seconds"] == pytest.approx(sum(each.seconds for each in report.utterances), abs=0.05)
    assert dataset["seconds"] == pytest.approx(good["seconds"], rel=0.1)  # training skips the others
    rows = client.get("clips")["clips"]
    assert rows[2]["key"] == key and "clipped" in [each["kind"] for each in rows[2]["findings"]]


def test_prompts_cover_the_sounds_sooner_than_the_lists_order(client, folder):
    chosen = []
    for number in range(8):
        chosen.append(client.post("prompt", passed=[])["text"])
        client.ask("POST", "take", wav(tone(1, 200 + number)), text=chosen[-1])
    pool = prompts.pool(prompts.built_in("en"), "en-US")

    def missing(texts):
        return {sound for _, sounds in pool.values() for sound in sounds if len(sound) == 1} - {
            sound for text in texts for sound in pool[text][1]
        }

    assert len(set(chosen)) == 8 and len(missing(chosen)) < len(missing(list(pool)[:8])) / 2
    assert client.post("prompt", passed=[(text := client.post("prompt", passed=[])["text"])])["text"] != text


@pytest.mark.parametrize("language", prompts.built_in_languages())
def test_each_built_in_line_is_one_prompt(language):
    text = prompts.built_in(language)
    assert list(prompts.pool(text, language)) == text.strip().split("\n\n")


def test_clips_of_other_words_count_before_they_are_checked(client):
    client.record(0)
    assert 5 < client.post("prompt", passed=[])["sounds_heard"] < 30


def test_the_users_choices_reach_prepare(client, folder):
    client.record(0)
    client.post("choices", language="de", one_speaker=True)
    assert VoiceFolder(folder / "Ann").options() == {"language": "de", "settings": {"data.speaker": "*"}}
    checking.check(VoiceFolder(folder / "Ann"), "")
    assert client.get("state")["dataset"]["checked"]
    client.post("choices", language="de")
    assert not client.get("state")["dataset"]["checked"]


def test_own_text_replaces_the_built_in_sentences_until_it_is_read(client):
    client.post("text", text="=The first,-one.\nIt goes\non.")
    for expected in (2, 1):
        prompt = client.post("prompt", passed=[])
        assert prompt["left"] == expected
        client.ask("POST", "take", wav(tone(expected)), text=prompt["text"])
    assert client.post("prompt", passed=[])["text"] == ""
    client.post("text", text="")
    assert client.post("prompt", passed=[])["left"] > 300
    client.create("Åsa", "sv")
    assert "own text" in client.post("prompt", voice="Åsa", status=400, passed=[])


def test_dropped_clips_take_their_texts_and_a_long_recording_is_split(client, folder, monkeypatch):
    files = {
        "a.wav": take(0)[0],
        "a.txt": b"Said so.",
        "b.wav": take(1)[0],
        "long.wav": wav(tone(31)),
        "book.txt": b"Cut.",
    }
    for name, data in files.items():
        client.ask("POST", "file", data, batch="1", name=name)

    def split(recordings, out, text, **_):
        assert ([path.name for path in recordings], text.name) == (["long.wav"], "book.txt")
        if not out.exists():
            write_corpus(out, ["Cut."])
        return stretto.SplitReport(out, "en", "whisper", False, 31, doubtful=[stretto.data.clips.Finding("c0", "odd")])

    monkeypatch.setattr(stretto, "split", split, raising=False)
    for _ in range(2):  # as after a failure
        assert adding.add(VoiceFolder(folder / "Ann"), "1") == "Added 3 clips."
    rows = [(row["text"], row["used"], len(row["findings"])) for row in client.get("clips")["clips"]]
    assert rows == [("", False, 0), ("Cut.", True, 1), ("Said so.", True, 0)]


def test_the_lexicon_keeps_the_users_lines_and_another_tabs_words(client, folder):
    (path := folder / "Ann/lexicon.txt").write_text("# mine\nSQL\tsequel\n")
    client.post("word", word="Nguyen", saying="win", was="")
    assert "elsewhere" in client.post("word", status=409, word="Nguyen", saying="when", was="")
    client.post("word", status=400, word="a = b", saying="c", was="")
    assert path.read_text() == "# mine\nSQL\tsequel\nNguyen = win\n"
    client.post("word", word="SQL", saying="", was="sequel")
    assert path.read_text() == "# mine\nNguyen = win\n"


def test_a_jobs_failure_is_explained(client):
    client.post("train")
    job = client.wait("train")
    assert job["state"] == "failed" and "has no clips" in job["error"]


def test_a_job_whose_process_has_gone_is_not_taken_for_running(client, folder):
    (folder / "Ann/.studio/train-job.json").write_text(json.dumps({"state": "running"}))
    assert "ended from outside" in client.get("state")["jobs"]["train"]["error"]


def test_a_folder_that_is_a_dataset_is_the_one_voice(corpus):
    with in_a_thread(corpus) as client:
        assert client.request("GET", "/api/voices").content["voices"] == ["corpus"]
        assert client.get("clips", voice="corpus")["total"] == len(TEXTS) and client.create().status == 400


def test_a_port_in_use_is_the_users_to_change(cli, folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("studio", folder, "--no-browser", "--port", taken.getsockname()[1])
    assert result.status == 2 and "--port" in result.err and not folder.exists()
