"""Storage tokens that expire, from a provider of the caller."""

from dataclasses import replace

from goldseam.codes.errors import UsageError
from goldseam.config.project import ProjectConfig
from goldseam.config.variables import environment
from goldseam.pipeline.request import Places
from goldseam.storage.options import StorageOptions
from goldseam.storage.tokens import TokenDesk, TokenProvider, Tokens
from goldseam.workspace import ProjectCore


class WithTokens(ProjectCore):
    _token_provider: TokenProvider | None = None
    _token_desk: TokenDesk | None = None

    def use_token_provider(self, provider: TokenProvider) -> None:
        """`provider()` returns an Azure bearer token, or a mapping of storage options.

        It is called in this process, on another thread: by each task, every half minute, and after a refusal.
        """
        if not callable(provider):
            raise UsageError("token_provider must be a function that returns a token, so that it can be asked again.")
        self._close_token_desk()
        self._token_provider = provider

    def places(self, config: ProjectConfig) -> Places:
        options = StorageOptions(config.settings.storage_options, environment(config.root), self._tokens())
        return replace(super().places(config), storage_options=options)

    def close(self) -> None:
        super().close()
        self._close_token_desk()

    def _tokens(self) -> Tokens | None:
        with self._reading:
            if self._token_provider and not self._token_desk:
                self._token_desk = TokenDesk(self._token_provider)
            return self._token_desk.tokens() if self._token_desk else None

    def _close_token_desk(self) -> None:
        with self._reading:
            if self._token_desk:
                self._token_desk.close()
            self._token_desk = None
