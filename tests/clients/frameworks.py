"""Each framework, with its defaults, goes from a question to a call, its result and an answer.

run.py starts the server and runs this file.
"""

import asyncio
import json
import os
from typing import ClassVar

import openai
import pytest
from pydantic import BaseModel

URL, KEY, MODEL = os.environ["SERVER_URL"], os.environ["SERVER_KEY"], "model"
QUESTION = "What is the temperature in Paris?"
TOKENS = 100  # the only setting: a small model that strays would otherwise write on to the end of its context

pytestmark = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


class Weather(BaseModel):
    """The final answer."""

    celsius: int


@pytest.fixture(autouse=True)
def validated(monkeypatch):
    """Most frameworks use the `openai` package, which then holds each reply and event to its own types."""
    client = openai._base_client.BaseClient
    original = client.__init__

    def init(self, **options):
        assert str(options["base_url"]).rstrip("/") == URL
        original(self, **options | {"_strict_response_validation": True})

    monkeypatch.setattr(client, "__init__", init)


@pytest.fixture
def get_temperature():
    cities = []

    def get_temperature(city: str) -> str:
        """The temperature in a city."""
        cities.append(city)
        return "21 celsius"

    yield get_temperature
    assert set(cities) == {"Paris"}


def test_instructor(stream, get_temperature):
    """It has no loop of its own: each step is a call to the class that it is given."""
    import instructor

    class GetTemperature(BaseModel):
        """The temperature in a city."""

        city: str

    client = instructor.from_openai(openai.OpenAI(base_url=URL, api_key=KEY))

    def ask(kind, messages):
        fields = {"model": MODEL, "messages": messages, "response_model": kind, "max_tokens": TOKENS}
        return list(client.create_partial(**fields))[-1] if stream else client.create(**fields)

    question = {"role": "user", "content": QUESTION}
    wanted = ask(GetTemperature, [question])
    call = {
        "id": "1",
        "type": "function",
        "function": {"name": "GetTemperature", "arguments": wanted.model_dump_json()},
    }
    result = {"role": "tool", "tool_call_id": "1", "content": get_temperature(wanted.city)}
    assert ask(Weather, [question, {"role": "assistant", "tool_calls": [call]}, result]).celsius == 21


@pytest.mark.parametrize("responses", [False, True], ids=["chat", "responses"])
def test_langchain(stream, responses, get_temperature):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    route = {"use_responses_api": True} if responses else {}
    model = ChatOpenAI(model=MODEL, base_url=URL, api_key=KEY, max_tokens=TOKENS, **route)
    agent = create_agent(model, [get_temperature], response_format=Weather)
    start, config = {"messages": [QUESTION]}, {"recursion_limit": 8}
    if stream:
        events = list(agent.stream(start, config, stream_mode=["messages", "values"]))
        assert sum(mode == "messages" for mode, _ in events) > 5
        state = events[-1][1]
    else:
        state = agent.invoke(start, config)
    assert state["structured_response"] == Weather(celsius=21)


@pytest.mark.parametrize("kind", ["OpenAIResponsesModel", "OpenAIChatModel"])
def test_pydantic_ai(stream, kind, get_temperature):
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.models import openai as models
    from pydantic_ai.providers.openai import OpenAIProvider

    model = getattr(models, kind)(MODEL, provider=OpenAIProvider(base_url=URL, api_key=KEY))
    agent = Agent(model, tools=[get_temperature], output_type=Weather, model_settings={"max_tokens": TOKENS})
    limits = UsageLimits(request_limit=4)

    async def run():
        if not stream:
            return (await agent.run(QUESTION, usage_limits=limits)).output
        async with agent.run_stream(QUESTION, usage_limits=limits) as result:
            return await result.get_output()

    assert asyncio.run(run()) == Weather(celsius=21)


def test_openai_agents(stream, get_temperature):
    import agents

    agents.set_default_openai_client(openai.AsyncOpenAI(base_url=URL, api_key=KEY), use_for_tracing=False)
    agents.set_tracing_disabled(True)
    agent = agents.Agent(
        "weather",
        model=MODEL,
        tools=[agents.function_tool(get_temperature)],
        output_type=Weather,
        model_settings=agents.ModelSettings(max_tokens=TOKENS),
    )

    async def run():
        if not stream:
            return await agents.Runner.run(agent, QUESTION, max_turns=4)
        result = agents.Runner.run_streamed(agent, QUESTION, max_turns=4)
        assert len([event async for event in result.stream_events()]) > 10
        return result

    assert asyncio.run(run()).final_output == Weather(celsius=21)


@pytest.fixture
def claude():
    import anthropic

    url = URL.removesuffix("/v1")
    with anthropic.Anthropic(base_url=url, api_key=KEY, _strict_response_validation=True) as client:
        yield client


def test_anthropic(stream, claude, get_temperature):
    from anthropic import beta_tool

    runner = claude.beta.messages.tool_runner(
        model=MODEL,
        max_tokens=TOKENS,
        tools=[beta_tool(get_temperature)],
        messages=[{"role": "user", "content": QUESTION}],
        max_iterations=4,
        stream=stream,
    )
    answer = runner.until_done()
    assert answer.stop_reason == "end_turn" and "21" in answer.content[0].text


def test_smolagents(stream, get_temperature):
    import smolagents

    class GetTemperature(smolagents.Tool):
        name, description, output_type = "get_temperature", "The temperature in a city.", "string"
        inputs: ClassVar = {"city": {"type": "string", "description": "The name of the city."}}

        def forward(self, city):
            return get_temperature(city)

    model = smolagents.OpenAIModel(MODEL, api_base=URL, api_key=KEY, max_tokens=TOKENS)
    agent = smolagents.ToolCallingAgent([GetTemperature()], model, max_steps=3, stream_outputs=stream)
    # Without the second sentence, so small a model likes best to repeat its call.
    result = agent.run(f"{QUESTION} Once you know it, give it with final_answer.", return_full_result=True)
    assert result.state == "success" and "21" in str(result.output)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_litellm(stream, provider, get_temperature):
    import litellm

    parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    function = {"name": "get_temperature", "description": get_temperature.__doc__, "parameters": parameters}
    messages = [{"role": "user", "content": QUESTION}]

    def ask():
        answer = litellm.completion(
            f"{provider}/{MODEL}",
            messages,
            api_base=URL if provider == "openai" else URL.removesuffix("/v1"),
            api_key=KEY,
            tools=[{"type": "function", "function": function}],
            max_tokens=TOKENS,
            stream=stream,
        )
        return (litellm.stream_chunk_builder(list(answer)) if stream else answer).choices[0].message

    said = ask()
    [call] = said.tool_calls
    result = get_temperature(**json.loads(call.function.arguments))
    messages += [said, {"role": "tool", "tool_call_id": call.id, "content": result}]
    assert "21" in ask().content
