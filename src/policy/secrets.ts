const SECRET_NAME = new RegExp(
  [
    /^\.env/,
    /\.(env|pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|gpg|tfvars|tfstate|tfstate\.backup)$/,
    /^id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$)/,
    /^[._](netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials|my\.cnf|s3cfg|vault-token|dockercfg|dev\.vars)$/,
    /^\.?(credentials?|secrets?)(\.(json|ya?ml|toml|ini|xml|csv|txt|db|properties))?$/,
    /^(service[-_]account|client_secret).*\.json$|_credentials\.json$|^kubeconfig$/,
  ]
    .map(({ source }) => source)
    .join("|"),
);

const SECRET_PLACE =
  /(^|\/)(\.(ssh|aws|gnupg|kube|azure|secrets)|\.config\/(anthropic|gcloud|gh|parallel-agent)|\.docker\/config\.json|\.git\/config)(\/|$)/;

/** Whether a path looks as if it holds keys or passwords. It goes by the name alone. */
export function isSecret(path: string): boolean {
  const lower = path.toLowerCase();
  return SECRET_NAME.test(lower.slice(lower.lastIndexOf("/") + 1)) || SECRET_PLACE.test(lower);
}
