"""Applications for gunicorn."""

import time
from pathlib import Path

PAGE = b"<html><body>" + b"<p>A line of the page.</p>" * 1000 + b"</body></html>"


def slow(seconds):
    """A page keeps its worker busy for so long, whether or not the client is still there."""

    def application(environ, start_response):
        time.sleep(seconds)
        start_response("200 OK", [("Content-Type", "text/html")])
        return [PAGE]

    return application


def rate_limited(rate):
    """Django with django-ratelimit's defaults, which are a fixed window and a bare 403."""
    from django.conf import settings
    from django.core.wsgi import get_wsgi_application
    from django.http import HttpResponse
    from django.urls import path

    settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="not a secret")
    from django_ratelimit.decorators import ratelimit

    @ratelimit(key="ip", rate=rate)
    def page(request, number):
        return HttpResponse(PAGE)

    urlpatterns.append(path("p<int:number>", page))
    django = get_wsgi_application()

    def application(environ, start_response):
        response = django(environ, start_response)
        with Path("access.log").open("a") as log:
            log.write(f"{time.time()} {response.status_code} {environ['PATH_INFO']}\n")
        return response

    return application


urlpatterns = []
