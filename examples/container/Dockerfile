# An image with switchd and braid-bench, and nothing else. From the top of the repository:
#
#   docker build -f examples/container/Dockerfile --build-arg VERSION="$(scripts/version.sh)" -t braid .
#   docker run --rm braid braid-bench --ranks 4 -e 1M
#
# A trainer that links Braid is as static as these two: add its package to the build.
FROM docker.io/library/golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN mkdir -p /out && mkdir -m 1777 /out/tmp && CGO_ENABLED=0 go build -trimpath -o /out/usr/bin/ \
    -ldflags "-s -w -X github.com/braid-collectives/braid/internal/version.stamped=$VERSION" \
    ./switchd ./bench/braid-bench

FROM scratch
COPY --from=build /out/ /
ENV PATH=/usr/bin
USER 65532:65532
EXPOSE 7400/udp 7400/tcp
CMD ["switchd", "--listen", ":7400", "--key-file", "/etc/braid/key"]
