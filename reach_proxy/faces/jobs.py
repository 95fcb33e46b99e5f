"""The jobs face: `GET /_reach/jobs/{id}` for agents, and `POST /_reach/jobs/{id}/callback/{token}` for targets."""

from __future__ import annotations

import asyncio
from functools import partial
from urllib.parse import parse_qsl, unquote

from reach_proxy.call import Call, Failure, HttpRequest, Reply
from reach_proxy.delivery.jobs import JOB_PATH, JOB_TOOL
from reach_proxy.faces.envelope import call_from, require_method, send_envelope
from reach_proxy.faces.responder import Responder
from reach_proxy.gateway import Pipeline
from reach_proxy.mapping.forms import FORM_TYPE
from reach_proxy.mapping.inbound import read_body
from reach_proxy.mapping.mask import Secrets
from reach_proxy.mapping.response import Answer
from reach_proxy.protocols.http.replies import read_reply
from reach_proxy.state import StoreError
from reach_proxy.values import PastLimit


async def serve(pipeline: Pipeline, request: HttpRequest, responder: Responder) -> None:
    job_id, is_callback, token = request.path[len(JOB_PATH) :].partition("/callback/")
    if is_callback:
        try:
            is_over = await _take_callback(pipeline, request, job_id, token)
        except StoreError as error:
            raise Failure("unavailable", "The gateway cannot store the result now. Try again later.") from error
        await responder.send_json(200, {"status": "done" if is_over else "running"})
        return
    call = call_from(request, "jobs")
    call.tool, call.params = JOB_TOOL, {**dict(parse_qsl(request.query)), "job_id": unquote(job_id)}
    try:
        require_method(request, "GET")
    except Failure as failure:
        call.refusal = failure
    await pipeline.handle(call, partial(send_envelope, responder))


async def _take_callback(pipeline: Pipeline, request: HttpRequest, job_id: str, token: str) -> bool:
    table = pipeline.table
    job, follower = await pipeline.jobs.expecting(job_id, token, table.router)
    require_method(request, "POST", "PUT")
    body = await read_body(request, table.settings.limits.reply_bytes)
    answer = await asyncio.to_thread(_read, request, body, follower.target.settings.charset)
    credentials = follower.target.credentials_for(Call("jobs", agent=table.agents.by_name.get(job.agent)))
    ticket = credentials.ready(asyncio.get_running_loop().time()) or credentials.fixed
    return await pipeline.jobs.finish(job, follower, answer, ticket.secrets | Secrets([token]))


def _read(request: HttpRequest, body: bytes, charset: str | None) -> Answer:
    headers = request.headers.copy()
    if headers.get("Content-Type") == FORM_TYPE and body.lstrip()[:1] == b"{":
        # curl and urllib label whatever they send as a form.
        del headers["Content-Type"]
    try:
        answer = read_reply(Reply(200, "OK", headers, body), charset)
    except PastLimit as error:
        raise Failure("too_large", f"The callback's body cannot be read: {error}.") from error
    if answer.verdict:
        raise Failure("bad_request", f"The callback was not taken: {answer.complaint}. Send it again.")
    return answer
