"""Files from the Hugging Face hub."""

from bert_tf.errors import UsageError


def download(repository: str, file_name: str) -> str:
    """The file's local path. A cached file is used without asking the network."""
    import huggingface_hub  # Slow to import, and local checkpoints do not need it.
    from huggingface_hub import errors

    cached = huggingface_hub.try_to_load_from_cache(repository, file_name)
    if isinstance(cached, str):
        return cached
    try:
        return huggingface_hub.hf_hub_download(repository, file_name)
    except errors.RemoteEntryNotFoundError as error:
        raise UsageError(
            f"{repository} on Hugging Face has no {file_name}. bert_tf needs config.json, "
            "vocab.txt and model.safetensors; transformers' save_pretrained writes such a folder."
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise UsageError(
            f"--init_checkpoint {repository} is neither a path here nor an open model on "
            "Hugging Face. Check its spelling."
        ) from error
    except Exception as error:  # The client's network errors have no common base.
        raise UsageError(
            f"Could not download {file_name} of {repository} ({type(error).__name__}). Check the "
            "name and the network, set HF_ENDPOINT to a mirror, or give --init_checkpoint a local "
            "folder or Google's zip."
        ) from error
