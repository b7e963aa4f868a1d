"""The page itself, in Chromium, with a file as its microphone."""

import io
import os
import re
import shutil

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

import stretto
from corpora import TEXTS, needs_espeak, write_corpus
from stretto.data.readers.corpus import read_corpus
from stretto.data.settings import DataSettings
from stretto.workbench.processes import Workers
from studios import DEMO, in_a_thread

NAMES = (os.environ.get("STRETTO_BROWSER", ""), "chromium", "chromium-browser", "google-chrome")
BROWSER = next(filter(None, map(shutil.which, NAMES)), None)
pytestmark = [needs_espeak, pytest.mark.skipif(not BROWSER and not os.environ.get("CI"), reason="needs Chromium")]
expect.set_options(timeout=180_000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    assert BROWSER, "Install Chromium, or name it in STRETTO_BROWSER."
    clips = [soundfile.read(path) for path in sorted(DEMO.glob("wavs/*"))[:12]]
    microphone = tmp_path_factory.mktemp("microphone") / "speech.wav"
    soundfile.write(microphone, 0.5 * np.concatenate([samples for samples, _ in clips]), clips[0][1], "PCM_16")
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream", "--disable-gpu", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=BROWSER, args=[*flags, f"--use-file-for-fake-audio-capture={microphone}"]
        )


@pytest.fixture
def tab(browser):
    """Opens tabs, none of which may have a script fail, break its policy, or ask another host."""
    context, faults = browser.new_context(reduced_motion="reduce"), []
    context.set_default_timeout(180_000)
    context.on("weberror", lambda failure: faults.append(failure.error))
    context.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    context.on("request", lambda request: "http://127.0.0.1:" in request.url or faults.append(request.url))

    def open_tab(url):
        (page := context.new_page()).goto(url)
        return page

    yield open_tab
    context.close()
    assert faults == []


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_from_an_empty_folder_to_a_downloaded_voice(tab, tmp_path):
    folder = tmp_path / "voices"
    with in_a_thread(folder) as client:
        page = tab(client.url)
        page.get_by_role("textbox", name="Name").fill("Ann")
        page.keyboard.press("Enter")
        expect(button(page, "Record")).to_be_enabled()
        page.get_by_role("button", name="Use my own text").click()
        page.get_by_label("Text", exact=True).fill("A red hen sat. Ten old men ran. It is not late. We go home.")
        button(page, "Use this text").click()
        expect(page.get_by_text("4 sentences left")).to_be_visible()

        button(page, "Record").focus()
        prompts = []
        for left in ("3 sentences left", "2 sentences left", "1 sentence left"):
            prompts.append(page.locator(".prompt").inner_text())
            page.keyboard.press("Space")
            expect(page.locator(".level .time")).to_have_text(re.compile("[2-9] s"))
            page.keyboard.press("Space")
            page.keyboard.press("Enter")
            expect(page.get_by_text(left)).to_be_visible()
        expect(page.get_by_text("in 3 clips")).to_be_visible()
        expect(page.locator("section", has_text="Room and level").locator(".notice").first).to_be_visible()
        assert [clip.text for clip in read_corpus(folder / "Ann", DataSettings()).clips] == prompts

        page.get_by_role("link", name="Train").click()
        button(page, "Train").click()
        expect(page.get_by_text("left", exact=False).filter(has_text="About")).to_be_visible()
        page.close()
        page = tab(f"{client.url}#/Ann/train")
        button(page, "Stop").click()
        expect(button(page, "Continue")).to_be_visible()

        page.get_by_role("link", name="Listen").first.click()
        page.get_by_label("Word").fill("Nguyen")
        page.get_by_label("Say it as").fill("when")
        page.keyboard.press("Enter")
        expect(button(page, "Remove Nguyen")).to_be_visible()
        page.get_by_label("Speed").fill("1.5")
        page.get_by_label("Text to speak").fill("Nguyen sat.")
        page.keyboard.press("Enter")
        button(page, "Compare").click()
        expect(page.locator(".wave .whole")).to_have_count(3)
        with page.expect_download() as download:
            button(page, "Download voice").click()
        download.value.save_as(saved := tmp_path / download.value.suggested_filename)
        spoken = client.post("speech", run=1, text="Nguyen sat.", speed=1.5)

    voice = stretto.Voice.load(saved)
    assert saved.name == "Ann.safetensors"
    assert np.allclose(voice.speak("when sat.").samples, soundfile.read(io.BytesIO(spoken))[0], atol=1e-3)
    assert np.array_equal(voice.speak("Nguyen sat.").samples, voice.speak("when sat.").samples)
    events = [client.events.get() for _ in range(client.events.qsize())]
    assert any(isinstance(event, stretto.Stepped) for event in events)


def test_two_tabs_keep_each_others_edits_and_markup_stays_text(tab, tmp_path, monkeypatch):
    markup = "<img src=x onerror=alert(1)> so"
    corpus = write_corpus(tmp_path.resolve() / "<i>Ann & #1?", [markup, *TEXTS[1:3]])
    monkeypatch.setattr(Workers, "start", lambda *_, **__: None)  # no check is needed here
    with in_a_thread(tmp_path) as client:
        pages = [tab(client.url), tab(client.url)]
        for page in pages:
            page.get_by_role("link", name=corpus.name).click()
            page.get_by_role("link", name="Correct").click()
            expect(page.get_by_label("Transcript of c0.wav")).to_have_value(markup)
            page.get_by_label("Transcript of c1.wav").focus()
        assert pages[0].locator("main img, body i").count() == 0
        for page, text in zip(pages, ("The first.", "The second."), strict=True):
            page.get_by_label("Transcript of c1.wav").fill(text)
            page.keyboard.press("Enter")
            expect(page.locator(".clip").nth(1)).to_contain_text(re.compile("Saved|Not saved"))
        expect(pages[1].get_by_role("alert").filter(has_text="The first.")).to_be_visible()
        button(pages[1], "Leave out c2.wav").click()
        expect(button(pages[1], "Put back c2.wav")).to_be_visible()
        expect(pages[1].get_by_label("Transcript of c1.wav")).to_have_value("The second.")
    assert [clip.text for clip in read_corpus(corpus, DataSettings()).clips] == [markup, "The first."]
