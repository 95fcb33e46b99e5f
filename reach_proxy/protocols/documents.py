"""Reads the documents in which a target describes itself, from disk or over HTTP. All of it blocks."""

from __future__ import annotations

import asyncio
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import unquote, urldefrag, urljoin

from multidict import CIMultiDict
from yarl import URL

from reach_proxy.call import Attempt, Budget, Call, Failure, HttpRequest, Reply
from reach_proxy.config.fields import is_url
from reach_proxy.config.files import MAX_FILE_BYTES
from reach_proxy.config.problems import Mistake
from reach_proxy.discovery import Endpoint
from reach_proxy.protocols.base import USER_AGENT, Context
from reach_proxy.protocols.fixed_auth import fixed_ticket
from reach_proxy.protocols.http.settings import OverHttp
from reach_proxy.protocols.http.transport import Transport
from reach_proxy.values import digest

FETCH_SECONDS = 30
FETCH_SECONDS_WITH_COPY = 5
MAX_REDIRECTS = 5
MAX_DOCUMENTS = 2000

_WEB_PAGE = re.compile(rb"\W*<(?:!doctype\s+)?html\b", re.IGNORECASE)
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:")


def locate(reference: str, base: str) -> str:
    """Where a reference inside the document at `base` leads: from disk only to disk, from a URL only to a URL."""
    reference = urldefrag(reference.strip()).url
    if is_url(base):
        if not is_url(location := urljoin(base, reference)):
            raise Mistake(f"{shown(base)} refers to {reference}, but a fetched document can only refer to URLs")
        return location
    if _SCHEME.match(reference) or reference.startswith("//"):
        raise Mistake(f"{base} refers to {shown(reference)}, which a document on disk does not fetch; save a copy")
    return os.path.normpath(Path(base).parent / unquote(reference)) if reference else base


def shown(location: str) -> str:
    """Without the parts of a URL that may be secret."""
    return re.sub(r"(?<=//)[^/@]*@|(?<==)[^&]+", "…", location) if is_url(location) else location


class Fetcher:
    """Serves one target. The first location that it reads is the target's own document."""

    def __init__(self, settings: OverHttp, context: Context, *, keeps_copies: bool = True) -> None:
        self._settings = settings
        self._context = context
        self._keeps_copies = keeps_copies
        self._own: str | None = None
        self._count = 0
        self.warnings: list[str] = []
        """Says when a kept copy stood in."""

    def read(self, location: str) -> bytes:
        """Raises `Mistake`. Pass references through `locate` first."""
        self._own = self._own or location
        self._count += 1
        if self._count > MAX_DOCUMENTS:
            raise Mistake(f"{shown(self._own)} refers to more than {MAX_DOCUMENTS} documents")
        if not is_url(location):
            return self._context.files.read(Path(location))
        copy = self._context.state_dir / "documents" / digest(location)
        has_copy = self._keeps_copies and os.path.isfile(copy)
        if has_copy and self.warnings:
            # Copies belong together, and a server that is down would cost a wait for each.
            return copy.read_bytes()
        try:
            content = self._fetch(location, FETCH_SECONDS_WITH_COPY if has_copy else FETCH_SECONDS)
        except ValueError as error:
            if not has_copy:
                raise Mistake(f"cannot fetch {shown(location)}: {error}") from error
            self.warnings.append(f"cannot fetch {shown(location)} ({error}), so the copy in state_dir is used")
            return copy.read_bytes()
        if self._keeps_copies:
            keep_copy(copy, content)
        return content

    def _fetch(self, location: str, seconds: float) -> bytes:
        """In a thread of its own, because the caller's may be running an event loop."""
        try:
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(asyncio.run, asyncio.wait_for(self._follow(URL(location)), seconds)).result()
        except TimeoutError:
            raise ValueError(f"no whole answer within {seconds} s") from None
        except Failure as failure:
            raise ValueError(re.sub(r"(, so nothing was sent)?\. (Try|Send) .*", "", failure.message)) from failure

    async def _follow(self, url: URL) -> bytes:
        for _ in range(MAX_REDIRECTS + 1):
            if url.scheme not in ("http", "https") or not url.host:
                raise ValueError("it leads to something other than an HTTP URL")
            is_own = is_url(self._own or "") and url.origin() == URL(self._own or "").origin()
            is_elsewhere = self._is_apart_from_target(url)
            reply = await self._get(url, is_own, with_credentials=is_own and not is_elsewhere)
            if reply.status == 401 and is_own and is_elsewhere:
                reply = await self._get(url, is_own, with_credentials=True)
            if 300 <= reply.status < 400 and "Location" in reply.headers:
                url = url.join(URL(reply.headers["Location"]))
            elif reply.status != 200:
                raise ValueError(f"the server answered {reply.status}")
            elif not reply.body or _WEB_PAGE.match(reply.body[:1000]):
                raise ValueError(f"the server sent {'a web page' if reply.body else 'nothing'} in its place")
            else:
                return reply.body
        raise ValueError(f"it redirects more than {MAX_REDIRECTS} times")

    def _is_apart_from_target(self, url: URL) -> bool:
        """A host that only publishes the document gets the target's credentials only if it asks for some."""
        hosts = [URL(each if "://" in each else f"//{each}").host for each in self._settings.address]
        return bool(hosts) and url.host not in hosts

    async def _get(self, url: URL, is_own: bool, with_credentials: bool) -> Reply:
        settings = self._settings
        if settings.tls and not is_own:
            settings = settings.model_copy(update={"tls": settings.tls.model_copy(update={"server_name": None})})
        headers = CIMultiDict({"Host": "", "User-Agent": USER_AGENT, "Accept-Encoding": "gzip"})
        if with_credentials:
            headers.update(settings.headers)
            headers.update(fixed_ticket(settings.auth).headers if settings.auth else {})
        headers["Accept"] = "*/*"
        limits = self._context.limits.model_copy(update={"reply_bytes": MAX_FILE_BYTES})
        transport = Transport("the server", settings, replace(self._context, limits=limits))
        call = Call("document")
        call.budget = Budget(FETCH_SECONDS)
        attempt = Attempt(call, "the server", Endpoint(url.origin()), call.budget.deadline)
        try:
            return await transport.fetch(HttpRequest("GET", url.raw_path_qs, headers), attempt)
        finally:
            transport.pool.close()
            await asyncio.sleep(0)


def keep_copy(copy: Path, content: bytes) -> None:
    try:
        copy.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
        copy.parent.mkdir(0o700, exist_ok=True)
        with NamedTemporaryFile(dir=copy.parent, delete=False) as draft:
            draft.write(content)
        os.replace(draft.name, copy)
    except OSError as error:
        raise Mistake(f"cannot keep a copy of the document in {copy.parent}: {error.strerror}") from error
