const SECRET_NAME = new RegExp(
  [
    /^\.env/,
    /\.(env|pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|gpg|tfvars|tfstate)$/,
    /^id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$)/,
    /^[._](netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials|my\.cnf|s3cfg|vault-token|dockercfg|dev\.vars)$/,
    /^\.?(credentials?|secrets?)((\.[\w-]+)?\.(json|ya?ml|toml|ini|xml|csv|txt|db|properties))?$/,
    /^(service[-_]account|client_secret).*\.json$|_credentials\.json$|^(kubeconfig|token\.json)$/,
  ]
    .map(({ source }) => source)
    .join("|"),
);

const SECRET_PLACE =
  /(^|\/)(\.(ssh|aws|gnupg|kube|azure|secrets)|\.config\/(anthropic|gcloud|gh|parallel-agent)|\.docker\/config\.json|\.git\/config)(\/|$)/;

/** Such a folder may as well hold the code that handles secrets. */
const SECRETS_FOLDER = /(^|\/)(secrets|credentials)\//;
const SOURCE =
  /\.([cm]?[jt]sx?|map|py|go|rs|rb|java|kt|cs|php|c|cc|cpp|h|swift|scala|exs?|vue|svelte|mdx?|rst|html|css|tf)$/;
const COPY = /(\.(bak|backup|old|orig|save|local|dev|prod|production|staging)|~)+$/;

/** Whether a path looks as if it holds keys or passwords. It goes by the name alone. */
export function isSecret(path: string): boolean {
  const lower = path.toLowerCase();
  const name = lower.slice(lower.lastIndexOf("/") + 1).replace(COPY, "");
  return SECRET_NAME.test(name) || SECRET_PLACE.test(lower) || (SECRETS_FOLDER.test(lower) && !SOURCE.test(name));
}
