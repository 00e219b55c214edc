# From the top of the checkout: docker build -f deploy/Dockerfile -t runprobe .
# `make image` builds the same image with no container engine.
ARG BASE=debian:bookworm-slim
FROM ${BASE} AS build
WORKDIR /src
COPY deploy/install-packages.sh deploy/build-packages.txt deploy/
RUN echo make >/tmp/make.txt && deploy/install-packages.sh deploy/build-packages.txt /tmp/make.txt
COPY . .
RUN make -j"$(nproc)" && deploy/image-root.sh build/runprobe /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin
USER 65532:65532
ENTRYPOINT ["runprobe"]
