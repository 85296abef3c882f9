import pytest

from support.mock_endpoint import mock_endpoint
from voirdire import InputError, make_judge
from voirdire.judges.endpoint.request import load_request


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "system_message: Sé justo.\ntemperature: 0.001\nheaders:\n  Api-Key: ${KEY}\n",
        '{"system": "Sé justo.",\t"temperature": 1e-3, "headers": {"Api-Key": "${KEY}"}}',
    ],
)
def test_yaml_and_json_give_the_same_request(tmp_path, text, encoding):
    (tmp_path / "request").write_text(text, encoding)
    expected = {"system": "Sé justo.", "temperature": 0.001, "headers": {"Api-Key": "${KEY}"}}
    assert load_request(tmp_path / "request") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("temprature: 0", "Did you mean 'temperature'"),
        ("top_k: 3", "extra_body"),
        ("temperature: warm", "must be a number"),
        ("seed: true", "must be a whole number"),
        ("messages: []", "rubric"),
        ("extra_body: {stream: true}", "cannot set stream"),
        ("system: a\nsystem_prompt: b", "twice"),
        ("headers: {Api-Version: 2025-01-01}", "quotes"),
        ("headers: {Api-Key: [SECRET]}", "Api-Key must be text"),
        ("headers: {Bearer SECRET}", "name"),
        ("- temperature", "lines like"),
        ("seed: 1\nheaders: Api-Key: SECRET", "line 2"),
    ],
)
def test_a_mistake_is_named_without_quoting_a_value(tmp_path, text, message):
    (tmp_path / "request.yml").write_text(text)
    with pytest.raises(InputError, match=message) as raised:
        load_request(tmp_path / "request.yml")
    assert "SECRET" not in str(raised.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.yml"):
        load_request(str(tmp_path / "absent.yml"))


@pytest.mark.parametrize(
    "key", ["Zq8madeup0123456789abcdefXY", "0b5e6c1a-1111-2222-3333-0123456789ab"]
)
def test_a_key_in_an_addresss_path_is_refused_or_hidden(key, monkeypatch):
    with mock_endpoint(lambda body: "4") as server:
        url = server.url.replace("/v1", f"/{key}/v1")
        with pytest.raises(InputError, match="OPENAI_BASE_URL") as refused:
            make_judge("openai:any", base_url=url)
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        shown = str(make_judge("openai:any").describe()) + str(refused.value)
    assert key in server.paths[0] and key not in shown


def test_an_ordinary_long_path_is_no_key():
    url = "http://127.0.0.1:9/openai/deployments/gpt-4o-mini-2024-07-18-production/v1"
    assert make_judge("openai:any", base_url=url).name == "openai:any"
