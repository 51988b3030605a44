"""Scrapy's media pipelines remember each failure, and hand it to every later item unasked."""

from collections.abc import Callable
from functools import partial
from typing import Any

from scrapy.crawler import Crawler
from scrapy.pipelines import ItemPipelineManager
from scrapy.pipelines.media import MediaPipeline
from twisted.python.failure import Failure

from ..exceptions import comes_of_passing_refusal
from .checks import require

_HOOK = "_cache_result_and_execute_waiters"


def check_media_pipelines(crawler: Crawler) -> None:
    for pipeline in _media_pipelines(crawler):
        require(pipeline, _HOOK)


def forget_passing_refusals(crawler: Crawler, on_forgotten: Callable[[], None]) -> None:
    """Have a later item ask again for a download that was refused for a cause that may pass."""

    def settle(remember: Callable[..., None], result: object, key: bytes, info: Any) -> None:
        is_passing = isinstance(result, Failure) and comes_of_passing_refusal(result.value)
        if is_passing:
            on_forgotten()
        remember(result, key, info)
        if is_passing:
            info.downloaded.pop(key, None)

    for pipeline in _media_pipelines(crawler):
        if _HOOK not in vars(pipeline):
            setattr(pipeline, _HOOK, partial(settle, getattr(pipeline, _HOOK)))


def _media_pipelines(crawler: Crawler) -> list[MediaPipeline]:
    manager = crawler.engine.scraper.itemproc
    pipelines = manager.middlewares if isinstance(manager, ItemPipelineManager) else ()
    return [each for each in pipelines if isinstance(each, MediaPipeline)]
