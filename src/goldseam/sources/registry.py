"""The source for each type of connection. Each one's libraries load only when it is used."""

from goldseam.sources.base import Request, Source


def open_source(request: Request) -> Source:
    match request.spec.connection.type:
        case "files":
            from goldseam.sources.files.source import FileSource

            return FileSource(request)
        case "sql":
            from goldseam.sources.database.source import DatabaseSource

            return DatabaseSource(request)
        case "rest":
            from goldseam.sources.rest.source import RestSource

            return RestSource(request)
        case "python":
            from goldseam.sources.python.source import FunctionSource

            return FunctionSource(request)
