import java.io.BufferedOutputStream;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.util.Collections;
import java.util.HashSet;
import java.util.Set;
import java.util.zip.Deflater;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import java.util.zip.ZipOutputStream;
import org.apache.commons.io.FileUtils;
import org.apache.commons.io.IOUtils;

/**
 * MergeJars JARS DIRECTORY copies the classes of all jars into DIRECTORY/classes.jar, uncompressed, and their other files
 * into DIRECTORY/resources. A JVM then opens one jar and not hundreds, checks no signature, and unpacks no web page.
 */
public class MergeJars {
  public static void main(String[] arguments) throws IOException {
    File outputDirectory = new File(arguments[1]);
    Set<String> copiedNames = new HashSet<>();
    try (ZipOutputStream classes =
        new ZipOutputStream(new BufferedOutputStream(new FileOutputStream(new File(outputDirectory, "classes.jar"))))) {
      classes.setLevel(Deflater.NO_COMPRESSION);
      // In directory order, as on a class path, so that the same jar wins where two have a file.
      for (File file : new File(arguments[0]).listFiles((parent, name) -> name.endsWith(".jar"))) {
        try (ZipFile jar = new ZipFile(file)) {
          for (ZipEntry entry : Collections.list(jar.entries())) {
            String name = entry.getName();
            File resource = new File(outputDirectory, "resources/" + name);
            if (entry.isDirectory() || name.matches("(?i)META-INF/(versions|maven)/.*|(META-INF/)?licen[cs]e.*")) {
              continue;
            } else if (name.startsWith("META-INF/services/")) {
              FileUtils.write(resource, IOUtils.toString(jar.getInputStream(entry), "UTF-8") + "\n", "UTF-8", true);
            } else if (!copiedNames.add(name)) {
              continue;
            } else if (name.endsWith(".class")) {
              classes.putNextEntry(new ZipEntry(name));
              IOUtils.copy(jar.getInputStream(entry), classes);
            } else if (name.endsWith("-default.xml")) {
              // A daemon parses these dozens of times, and they are mostly prose.
              String text = IOUtils.toString(jar.getInputStream(entry), "UTF-8");
              FileUtils.write(resource, text.replaceAll("(?s)<!--.*?-->|<description>.*?</description>", ""), "UTF-8");
            } else {
              FileUtils.copyInputStreamToFile(jar.getInputStream(entry), resource);
            }
          }
        }
      }
    }
  }
}
