FROM node:22-bookworm AS build
WORKDIR /opt/keyward
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts && npm rebuild better-sqlite3
COPY tsconfig.json ./
COPY scripts/bundle.mjs scripts/code-cache.mjs scripts/
COPY src src
RUN node scripts/bundle.mjs
# The image has every optional package, at its locked version, and no development tool.
RUN npm pkg set --json "dependencies=$(node -p 'const p = require("./package.json"); JSON.stringify({ ...p.dependencies, ...p.peerDependencies })')" \
  && npm pkg delete devDependencies peerDependencies peerDependenciesMeta \
  && npm prune --ignore-scripts

FROM node:22-bookworm-slim
RUN apt-get update \
  && apt-get install --yes --no-install-recommends bubblewrap ca-certificates iproute2 nftables python3 tini \
  && rm -rf /var/lib/apt/lists/* \
  && useradd --uid 10001 --user-group --home-dir /var/lib/keyward keyward \
  && install --directory --owner keyward --group keyward --mode 700 /var/lib/keyward \
  && ln -s /opt/keyward/dist/keyward.cjs /usr/local/bin/keyward
COPY LICENSE /opt/keyward/
COPY --from=build /opt/keyward/package.json /opt/keyward/
COPY --from=build /opt/keyward/node_modules /opt/keyward/node_modules
COPY --from=build /opt/keyward/dist /opt/keyward/dist
ENV NODE_ENV=production KEYWARD_DATA=/var/lib/keyward/data
# keyward reads keyward.yaml from here.
WORKDIR /etc/keyward
USER 10001:10001
EXPOSE 8082
ENTRYPOINT ["tini", "--", "keyward"]
CMD ["serve"]
