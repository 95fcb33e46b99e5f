"""The ask face: `POST /_reach/ask` takes a sentence, and `POST /_reach/feedback` corrects its routing."""

from __future__ import annotations

from functools import partial
from typing import Annotated

from pydantic import AliasChoices, ConfigDict, Field

from reach_proxy.call import OWN_PATHS, Call, Failure, HttpRequest, Result
from reach_proxy.config.fields import Model
from reach_proxy.config.problems import ModelT
from reach_proxy.faces.envelope import MAX_HEADER_CHARACTERS, call_from, require_method, send_envelope
from reach_proxy.faces.responder import Responder
from reach_proxy.faces.tools import read_object
from reach_proxy.gateway import Pipeline
from reach_proxy.mapping.inbound import read_as
from reach_proxy.values import JsonObject, shorten


class Question(Model):
    model_config = ConfigDict(extra="ignore")

    text: str
    session_id: Annotated[str, Field(max_length=MAX_HEADER_CHARACTERS)] | None = None
    params: JsonObject = Field(default_factory=dict)


class Feedback(Model):
    id: str | None = Field(None, validation_alias=AliasChoices("id", "call_id"))
    text: str | None = None
    route: str | None = Field(None, validation_alias=AliasChoices("route", "tool"))
    correct: bool = Field(True, validation_alias=AliasChoices("correct", "helpful", "ok", "success"))


async def serve(pipeline: Pipeline, request: HttpRequest, responder: Responder) -> None:
    call = call_from(request, "ask")
    if request.path.startswith(f"{OWN_PATHS}feedback"):
        return await _take_feedback(pipeline, call, request, responder)
    try:
        question = await _read(Question, pipeline, request)
        if not question.text.strip():
            raise Failure("bad_request", "'text' is empty. Say what you want in it.")
        call.text, call.params, call.session = question.text, question.params, question.session_id or call.session
    except Failure as failure:
        call.refusal = failure
    await pipeline.handle(call, partial(send_envelope, responder))
    return None


async def _take_feedback(pipeline: Pipeline, call: Call, request: HttpRequest, responder: Responder) -> None:
    agent, table = await pipeline.identify(call), pipeline.table
    feedback = await _read(Feedback, pipeline, request)
    if feedback.route is not None and not (feedback.route in table.router.by_id and agent.may_call(feedback.route)):
        raise Failure("no_route", f"There is no tool {shorten(feedback.route, 100)!r}; GET /_reach/tools lists them.")
    experience = (await table.language(pipeline.store)).experience
    await experience.learn(call, feedback.id, feedback.text, feedback.route, feedback.correct)
    await responder.send_json(200, Result().envelope())


async def _read(model: type[ModelT], pipeline: Pipeline, request: HttpRequest) -> ModelT:
    require_method(request, "POST")
    return read_as(model, await read_object(pipeline, request))
