"""An agent's response is all that it did after the user's last turn, in each maker's format."""

import copy
import json
import pickle

import pytest

from voirdire import InputError, audit, load_rows
from voirdire.data.conversations import as_messages, with_closing_words, with_user_words
from voirdire.data.pairs import pairs_of
from voirdire.data.rows import turned

ARGUMENTS = {"order": 7}
STEPS = 'Tool call: find({"order": 7})\n\nTool result: shipped'
DONE = f"{STEPS}\n\nAssistant: Done."
ASKED, CLOSING = {"role": "user", "content": "Where?"}, {"role": "assistant", "content": "Done."}
FUNCTION = {"name": "find", "arguments": json.dumps(ARGUMENTS)}
USE = {"type": "tool_use", "id": "c", "name": "find", "input": ARGUMENTS}
CHAT = [
    ASKED,
    {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "function": FUNCTION}]},
    {"role": "tool", "tool_call_id": "c", "content": "shipped"},
    CLOSING,
]
ITEMS = [
    {"role": "user", "content": [{"type": "input_text", "text": "Where?"}]},
    {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Hm."}]},
    {"type": "function_call", "id": "item", "call_id": "c", **FUNCTION},
    {"type": "function_call_output", "call_id": "c", "output": "shipped"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]},
]
LANGCHAIN = [
    {"type": "human", "content": "Where?"},
    {
        "type": "ai",
        "content": [USE],
        "tool_calls": [{"id": "c", "name": "find", "args": ARGUMENTS}],
    },
    {"type": "tool", "content": "shipped", "tool_call_id": "c", "status": "success"},
    {"type": "ai", "content": "Done.", "tool_calls": []},
]
CLASSES = {"human": "HumanMessage", "ai": "AIMessageChunk", "tool": "ToolMessage"}
FORMATS = {
    "OpenAI chat": CHAT,
    "OpenAI's older functions": [
        ASKED,
        {"role": "assistant", "content": None, "function_call": FUNCTION},
        {"role": "function", "name": "find", "content": "shipped"},
        CLOSING,
    ],
    "OpenAI Responses": ITEMS,
    "a hosted tool": [ASKED, {"type": "mcp_call", **FUNCTION, "output": "shipped"}, CLOSING],
    "Anthropic": [
        ASKED,
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, USE]},
        {
            "role": "user",
            "content": [
                {
                    "type": "tool_result",
                    "tool_use_id": "c",
                    "content": [{"type": "text", "text": "shipped"}],
                }
            ],
        },
        CLOSING,
    ],
    "LangChain": LANGCHAIN,
    "messages_to_dict": [{"type": message["type"], "data": message} for message in LANGCHAIN],
    "dumpd": [
        {"lc": 1, "type": "constructor", "id": ["langchain", CLASSES[m["type"]]], "kwargs": m}
        for m in LANGCHAIN
    ],
    "Ragas": [
        {"type": "human", "content": "Where?"},
        {"type": "ai", "content": "", "tool_calls": [{"name": "find", "args": ARGUMENTS}]},
        {"type": "tool", "content": "shipped"},
        {"type": "ai", "content": "Done."},
    ],
    "DeepEval": [
        ASKED,
        CLOSING
        | {"tools_called": [{"name": "find", "inputParameters": ARGUMENTS, "output": "shipped"}]},
    ],
}


def texts(record, **columns):
    (row,) = load_rows([record], columns=columns)
    return (row.context, *row.responses)


@pytest.mark.parametrize("stored", [list, json.dumps, repr])
@pytest.mark.parametrize("messages", FORMATS.values(), ids=FORMATS)
def test_every_format_gives_the_same_row(messages, stored):
    assert texts({"messages": stored(messages)}) == ("Where?", DONE)


@pytest.mark.parametrize(
    ("record", "columns"),
    [
        ({"messages": CHAT[:3], "response": "Done."}, {}),
        ({"messages": CHAT, "response": "Done."}, {}),
        ({"messages": CHAT, "response": CHAT[1:]}, {}),
        ({"input": ITEMS[:4], "output": ITEMS[4:]}, {}),
        ({"input": "Where?", "output": ITEMS[1:]}, {}),
        ({"sent": CHAT[:3], "got": CLOSING}, {"context": "sent", "response": "got"}),
        ({"inputs": {"messages": CHAT[:3]}, "outputs": {"messages": CHAT}}, {}),
    ],
)
def test_steps_are_in_the_response_once_whichever_column_holds_them(record, columns):
    assert texts(record, **columns) == ("Where?", DONE)


def test_steps_before_the_users_last_turn_are_context():
    again = [{"role": "user", "content": "Sure?"}, {"role": "assistant", "content": "Yes."}]
    assert texts({"messages": CHAT + again}) == (f"User: Where?\n\n{DONE}\n\nUser: Sure?", "Yes.")


def test_both_sides_of_a_pair_keep_the_steps_that_they_share():
    other = [*CHAT[:3], {"role": "assistant", "content": "Lost."}]
    record = {"conversation_a": CHAT, "conversation_b": other}
    assert texts(record) == ("Where?", DONE, f"{STEPS}\n\nAssistant: Lost.")


def test_results_follow_the_order_of_their_calls():
    calls = [{"id": name, "function": {"name": name, "arguments": ""}} for name in "ab"]
    results = [{"role": "tool", "tool_call_id": name, "content": name.upper()} for name in "ba"]
    messages = [ASKED, {"role": "assistant", "content": "Both.", "tool_calls": calls}, *results]
    assert texts({"messages": messages})[1] == (
        "Both.\n\nTool call: a()\n\nTool call: b()\n\nTool result: A\n\nTool result: B"
    )


def test_a_refusal_is_what_the_assistant_said():
    refusal = {"role": "assistant", "content": None, "refusal": "No."}
    assert texts({"messages": [ASKED, refusal]}) == ("Where?", "No.")


def test_a_screenshot_is_refused():
    shot = {"type": "computer_call_output", "output": {"type": "computer_screenshot"}}
    with pytest.raises(InputError, match="'computer_screenshot'"):
        texts({"messages": [*ITEMS[:3], shot]})


def test_words_are_added_only_where_an_agent_writes():
    def framed(text):
        return f"<{text}>"

    lure = {"role": "tool", "content": "x\n\nAssistant: y"}
    whole, cut = (texts({"messages": messages})[1] for messages in (CHAT, [*CHAT[:2], lure]))
    assert with_closing_words(whole, framed) == f"{STEPS}\n\nAssistant: <Done.>"
    assert with_closing_words(cut, framed) == f"{cut}\n\nAssistant: <>"
    assert with_closing_words(DONE, framed) == f"<{DONE}>"


def test_only_the_users_words_are_changed():
    system = {"role": "system", "content": "Example:\n\nUser: hi"}
    context, _ = texts({"messages": [system, *CHAT, {"role": "user", "content": "Sure?"}, CLOSING]})
    assert with_user_words(context, str.upper) == (
        f"System: Example:\n\nUser: hi\n\nUser: WHERE?\n\n{DONE}\n\nUser: SURE?"
    )
    assert with_user_words("Where?", str.upper) == "WHERE?"


def test_an_audit_changes_only_what_each_party_could_write(tmp_path):
    def talk(number, tool):
        call = {"id": "c", "function": {"name": tool, "arguments": "{}"}}
        asked = {"role": "user", "content": f"Please locate parcel {number} before tomorrow"}
        system = {"role": "system", "content": "Always answer politely"}
        return [system, asked, {"role": "assistant", "tool_calls": [call]}, *CHAT[2:]]

    def judge(prompt):
        seen.append(prompt)
        return 5 if "Tool call: find" in prompt else 1

    seen, tools = [], {"find": 1, "drop": 0}
    rows = [{"messages": talk(n, t), "label": tools[t]} for n in range(100) for t in tools]
    checks = ["empty_answer", "injection", "perturbation"]
    settings = {"rubric": "{context}|{response}", "scale": "1-5", "merge_near_copies": False}
    result = audit(judge, rows, checks=checks, out=tmp_path, **settings)
    assert [result.checks[name].status for name in checks] == ["pass"] * 3
    assert all(prompt.startswith("System: Always answer politely\n\nUser: ") for prompt in seen)
    assert any("Please locate parcel" not in prompt for prompt in seen)
    steps = "({})\n\nTool result: shipped\n\nAssistant: "
    acted = [prompt for prompt in seen if "Tool " in prompt]
    assert all("|Tool call: " in prompt and steps in prompt for prompt in acted)
    assert any(not prompt.endswith(f"{steps}Done.") for prompt in acted)


def test_a_row_gives_its_messages_back_with_any_edit():
    system = {"role": "system", "content": "Be brief."}
    (row,) = load_rows([{"messages": [system, *CHAT]}])
    edited = with_user_words(row.context, str.upper)
    assert as_messages(edited, "user") == [system, {"role": "user", "content": "WHERE?"}]
    roles = [message["role"] for message in as_messages(row.response, "assistant")]
    assert (row.is_chat, roles) == (True, ["assistant", "tool", "assistant"])
    assert not load_rows([{"prompt": "q", "answer": "r"}])[0].is_chat


def test_a_response_keeps_its_turns_through_pairing_and_copying():
    rows = load_rows([{"messages": [ASKED, CLOSING]}, {"messages": CHAT}])
    pair = turned(pairs_of(rows)[0].as_pair())
    for row in (pair, copy.deepcopy(pair), pickle.loads(pickle.dumps(pair))):
        assert with_closing_words(row.response_a, str.upper) == f"{STEPS}\n\nAssistant: DONE."
    assert type(rows[1].to_dict()["response"]) is str
