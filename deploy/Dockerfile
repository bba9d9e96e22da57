FROM python:3.11-slim

# A backend that uv knows, such as cpu or cu128. Empty takes PyTorch's default build, with CUDA.
ARG TORCH_BACKEND=cpu

# The libraries come first, so that a change to the code does not fetch them again.
COPY pyproject.toml README.md /source/
RUN pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --compile-bytecode \
        ${TORCH_BACKEND:+--torch-backend=$TORCH_BACKEND} --requirements /source/pyproject.toml

COPY common/fed_common /source/common/fed_common
COPY server/fed_server /source/server/fed_server
COPY client/fed_client /source/client/fed_client
COPY deploy/fed_lab /source/deploy/fed_lab
RUN pip install --no-cache-dir --no-deps /source

# A new volume takes the mode of its folder in the image. These let any UID make files of its own.
RUN for site in uto swa ktt kut huh; do install -d -m 1777 /invites/$site /data/$site; done \
    && install -d -m 1777 /state

# PyTorch asks for the user's name, and the UID has no account.
ENV HOME=/tmp USER=fedward
USER 1000:1000
WORKDIR /state
CMD ["fed-client"]
