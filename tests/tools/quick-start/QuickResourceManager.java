import java.security.GeneralSecurityException;
import java.security.KeyPair;
import java.security.KeyPairGenerator;
import java.security.KeyPairGeneratorSpi;
import java.security.Provider;
import java.security.SecureRandom;
import java.security.Security;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;

/**
 * Hadoop's own ResourceManager, which from 3.2 spends a third of its start on an RSA key for its web proxy.
 * No test uses that key, so here it is short.
 */
public class QuickResourceManager {
  public static void main(String[] arguments) {
    useShortKeys();
    ResourceManager.main(arguments);
  }

  static void useShortKeys() {
    Provider provider = new Provider("ShortKeys", 1.0, "") {};
    provider.put("KeyPairGenerator.RSA", ShortKeys.class.getName());
    Security.insertProviderAt(provider, 1);
  }

  public static class ShortKeys extends KeyPairGeneratorSpi {
    /** The least that can sign a SHA-512 hash. */
    private static final int BITS = 768;
    private final KeyPairGenerator real;

    public ShortKeys() throws GeneralSecurityException {
      real = KeyPairGenerator.getInstance("RSA", "SunRsaSign");
      real.initialize(BITS);
    }

    @Override
    public void initialize(int bits, SecureRandom random) {}

    @Override
    public KeyPair generateKeyPair() {
      return real.generateKeyPair();
    }
  }
}
