"""Opens a path, a URL or an upload, within the access policy that holds."""

from skerry.worker.media.sources.opening import open_source as open_source
