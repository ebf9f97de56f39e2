"""A Flask application for gunicorn, whose cache never drops an entry."""
import flask

application = flask.Flask(__name__)
PAGES = {}


class Page:
    def __init__(self, path):
        self.lines = ["%s %0500d" % (path, number) for number in range(400)]


@application.route("/<path>")
def page(path):
    return {"lines": len(PAGES.setdefault(path, Page(path)).lines)}
